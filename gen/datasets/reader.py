"""Reads rows from files and from Python objects, for every task and command."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count, filterfalse
from pathlib import Path
from typing import Any, Generic, Literal

from gen.config.field_templates import columns_of
from gen.config.schema import Config
from gen.datasets.fields import FieldMap, gathered_columns, names_of
from gen.errors import GenError
from gen.io.formats import FORMATS, format_of
from gen.io.layouts import Wanted, laid_out
from gen.io.objects import Rows, dataset_class_names, read_objects
from gen.io.parquet import class_names
from gen.io.records import BadRow, BadRows, DataFile, Format, Record, Records, is_stream
from gen.io.tables import normalised_name
from gen.tasks.base import FillsColumns, RowT, Task
from gen.tasks.rows import RetrievingRow
from gen.utils.console import say_once

SplitName = Literal["train", "dev", "test", "corpus"]


class RowReader(Generic[RowT]):
    """Reads a task's rows. `given` holds rows from Python, under the file names that stand for them in the config."""

    def __init__(
        self, task: Task[RowT, Any, Any], bad_rows: BadRows | None = None, *, given: Mapping[Path, Rows] | None = None
    ) -> None:
        self.task = task
        self.bad_rows = bad_rows or BadRows()
        self._given = given or {}

    def with_config(self, config: Config) -> "RowReader[RowT]":
        """Return a reader of the same files and bad rows, whose task has another config."""
        return RowReader(type(self.task)(config), self.bad_rows, given=self._given)

    def input(self, path: Path, *, gold: bool, also: Collection[str] = ()) -> Iterator[tuple[Record, RowT]]:
        """Read rows to predict or score, under the file's field names or the task's. `also` names extra columns."""
        return self.bad_rows.without(self._fields(gold).rows(self.records(path, also, gold=gold)))

    def filled_in(self, path: Path) -> Iterator[tuple[Record, RowT]]:
        """Read the gold rows of a file that is being labelled, and skip those whose gold cells are still empty."""
        names = [self.task.config.data.fields.get(field, field) for field in self.task.row_type.gold_fields]

        def is_unlabelled(record: Record | BadRow) -> bool:
            if not isinstance(record, Record):
                return False
            cells = (record.fields.get(name, 0) for name in names)  # a missing column is an error, not an empty cell
            return all(cell is None or not str(cell).strip() for cell in cells)

        labelled = filterfalse(is_unlabelled, self.records(path, gold=True))
        return self.bad_rows.without(self._fields(gold=True).rows(labelled))

    def objects(self, rows: Rows, *, gold: bool) -> list[RowT]:
        """Read rows from Python objects. If the task has one input field, a row to predict may be a plain text."""
        field, *others = self.task.input_fields
        text_field = None if others or gold else field
        records = read_objects(rows, expected=self._expected(), text_field=text_field)
        return self.rows_of(records, gold=gold, classes=dataset_class_names(rows))

    def is_one_row(self, series: Any) -> bool:
        """Return whether a pandas Series is a row of a table, whose index has field names, and not a column."""
        expected = set(map(normalised_name, self._expected()))
        if normalised_name(str(series.name)) in expected:
            return False
        names = dict.fromkeys(name for name in series.index if isinstance(name, str))
        return not expected.isdisjoint(map(normalised_name, self.task.row_type.reshaped(names)))

    def rows_of(
        self, records: Iterable[Record], *, gold: bool, classes: Mapping[str, Sequence[str]] | None = None
    ) -> list[RowT]:
        """Convert records to rows. A bad record raises an error. `classes` names the numbers of some columns."""
        source = self._source(Path("rows"), ())._replace(class_names=classes or {})
        laid_out = self._labelled(lambda: records, source, gold, can_reread=False)
        return list(map(self._fields(gold).row, BadRows().without(laid_out)))

    def file(self, path: Path) -> Iterator[tuple[Record, RowT]]:
        """Read the rows of a file that the config names. It must use the names in `data.fields`."""
        strict = not self.format(path).names_its_fields
        expected = self._expected_in_config_files() if strict else self._expected()
        records = self._records(path, expected, gold=True)
        return self.bad_rows.without(self._fields(gold=True).rows(records, strict=strict))

    def split(self, split: SplitName) -> Iterator[RowT]:
        """Yield the rows of all files that the config names for a split."""
        return (row for _, _, row in self.numbered(split))

    def numbered(self, split: SplitName) -> Iterator[tuple[int, Record, RowT]]:
        """Yield the rows of the files that the config names for a split, each with its file's index and its record."""
        section = "retrieval" if split == "corpus" else "data"
        paths = getattr(getattr(self.task.config, section), split) or []
        is_empty = bool(paths)
        for number, path in enumerate(paths):
            for record, row in self.file(path):
                is_empty = False
                yield number, record, row
        if is_empty and split == "test" and any(next(self.records(path, gold=False), None) for path in paths):
            say_once("No row of data.test is labelled, so there are no test scores.")
        elif is_empty:
            raise GenError(f"{section}.{split} has no rows: {', '.join(map(str, paths))}. Name a file with data.")

    def table(self, path: Path, wanted: Collection[str]) -> Iterator[Record]:
        """Read the records of a table that does not hold the task's rows."""
        if path in self._given:
            return read_objects(self._given[path], str(path), wanted, text_field="name")
        setting = self.task.config.data.format
        source = self._source(path, wanted)
        format = format_of(source, FORMATS, setting if setting in FORMATS else None)
        return self.bad_rows.without(format.read(source))

    def predictions(self, path: Path, also: Collection[str] = ()) -> Records:
        """Read the records of a file that `gen generate` wrote, whichever format the run was trained from."""
        source = self._source(path, [*self._expected(), "prediction", *also])
        return self._labelled(lambda: format_of(source).read(source), source, gold=True, can_reread=False)

    def records(self, path: Path, also: Collection[str] = (), *, gold: bool = True) -> Records:
        """Read the records of a file in any format and layout, including the bad ones."""
        return self._records(path, [*self._expected(), *also], gold)

    def _records(self, path: Path, expected: Collection[str], gold: bool) -> Records:
        source = self._source(path, expected)
        if path in self._given:
            return self._labelled(lambda: read_objects(self._given[path], str(path), expected), source, gold)
        return self._labelled(lambda: self.format(path).read(source), source, gold, can_reread=not is_stream(path))

    def stored_records(self, path: Path) -> Records:
        """Read the records of a file as its format gives them, before any layout."""
        return self.format(path).read(self._source(path, self._expected()))

    def laid_out(self, records: Iterable[Record | BadRow], path: Path) -> Records:
        """Convert records from `stored_records` to gold records with the task's fields."""
        return self._laid_out(records, self._source(path, self._expected()), gold=True)

    def _laid_out(self, records: Iterable[Record | BadRow], source: DataFile, gold: bool) -> Records:
        """Convert records in another tool's layout to records with the task's fields."""
        return laid_out(records, self.task.layouts, self._wanted(source, gold))

    def _labelled(
        self, read: Callable[[], Iterable[Record | BadRow]], source: DataFile, gold: bool, *, can_reread: bool = True
    ) -> Records:
        """Read and convert records. With `gold`, leave out those that the task finds to be not labelled yet.

        That takes a first pass over the records. They are held in memory only if they cannot be read twice.
        """
        records: Iterable[Record | BadRow] = self._laid_out(read(), source, gold)
        if not (gold and self.task.implements(Task.unlabelled)):
            return iter(records)
        records = records if can_reread else list(records)
        good = (record for record in records if isinstance(record, Record))
        unlabelled = self.task.unlabelled(good, self._wanted(source, gold))
        positions = count()
        again = self._laid_out(read(), source, gold) if can_reread else records
        return (record for record in again if isinstance(record, BadRow) or next(positions) not in unlabelled)

    def _wanted(self, source: DataFile, gold: bool) -> Wanted:
        row = self.task.row_type
        return Wanted(source, gold, self.task.config.data.fields, row.input_fields[-1], row.gold_fields[0])

    def _fields(self, gold: bool) -> FieldMap[RowT]:
        """Return the map from a record's columns to the input fields, and with `gold` also to the gold fields."""
        row = self.task.row_type
        scope = self._scope()
        needed = [*self.task.input_fields]
        optional = [field for field in row.optional_input_fields if field not in needed]
        if gold:
            needed += row.gold_fields
            optional += row.optional_gold_fields
        data = self.task.config.data
        gathered = gathered_columns(self.task) if gold else {}
        respelled = self.task.respeller({}) if gold else None
        return FieldMap(row, [*needed, *scope], scope | data.fields, optional, data.templates, gathered, respelled)

    def _scope(self) -> dict[str, str]:
        """Return the columns that `retrieval.same` and `retrieval.earlier` name, by the field that they fill."""
        retrieval = self.task.config.retrieval
        named = {"group": retrieval.same, "date": retrieval.earlier}
        return {field: name for field, name in named.items() if name and issubclass(self.task.row_type, RetrievingRow)}

    def _expected(self) -> list[str]:
        """Return every column name that the task may read."""
        row = self.task.row_type
        task_fields = (*self.task.input_fields, *row.gold_fields, *row.optional_gold_fields)
        return [*(name for field in task_fields for name in names_of(row, field)), *self._configured_columns()]

    def _expected_in_config_files(self) -> list[str]:
        """Return the expected names, without a renamed field's own name if the config only respells it.

        With `data.fields: {text: Text}`, the header `text` then becomes `Text`, as any other header would.
        """
        data = self.task.config.data
        configured = self._configured_columns()
        keys = set(map(normalised_name, configured))
        respelled = {field for field in (*data.fields, *data.templates) if field in keys and field not in configured}
        return [name for name in self._expected() if name not in respelled]

    def _configured_columns(self) -> list[str]:
        """Return the column names that the config gives."""
        task = self.task
        names = [column for template in task.config.data.templates.values() for column in columns_of(template)]
        names += task.filled_columns() if isinstance(task, FillsColumns) else ()
        return [*names, *self._scope().values(), *filter(None, task.config.data.fields.values())]

    def format(self, path: Path) -> Format:
        """Return the format in which the task reads a file."""
        return format_of(self._source(path, ()), self.task.formats, self.task.config.data.format)

    def _source(self, path: Path, expected: Collection[str]) -> DataFile:
        data = self.task.config.data
        text_field = self.task.row_type.input_fields[-1]
        return DataFile(
            path,
            data.encoding_of(path),
            expected,
            data.format is not None,
            self.task.config,
            data.fields.get(text_field) or text_field,
            dataset_class_names(self._given[path]) if path in self._given else class_names(path),
        )
