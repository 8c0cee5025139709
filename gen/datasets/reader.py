"""The one reader of every task and command."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import filterfalse
from pathlib import Path
from typing import Any, Generic, Literal

from gen.config.field_templates import columns_of
from gen.config.schema import Config
from gen.datasets.fields import FieldMap, names_of
from gen.errors import GenError
from gen.io.formats import FORMATS, format_of
from gen.io.layouts import Wanted, laid_out
from gen.io.objects import Rows, read_objects
from gen.io.records import BadRow, BadRows, DataFile, Format, Record, Records
from gen.tasks.base import RowT, Task
from gen.tasks.rows import RetrievingRow

SplitName = Literal["train", "dev", "test", "corpus"]


class RowReader(Generic[RowT]):
    """Reads a task's rows. `given` holds rows from Python, under the names that stand for them in the config."""

    def __init__(
        self, task: Task[RowT, Any, Any], bad_rows: BadRows | None = None, *, given: Mapping[Path, Rows] | None = None
    ) -> None:
        self.task, self.bad_rows, self._given = task, bad_rows or BadRows(), given or {}

    def with_config(self, config: Config) -> "RowReader[RowT]":
        """Return a reader of the same files and bad rows, whose task has another config."""
        return RowReader(type(self.task)(config), self.bad_rows, given=self._given)

    def input(self, path: Path, *, gold: bool, also: Collection[str] = ()) -> Iterator[tuple[Record, RowT]]:
        """New rows, under the file's names or the task's. `also` names other columns that are wanted."""
        return self.bad_rows.without(self._fields(gold).rows(self.records(path, also, gold=gold)))

    def filled_in(self, path: Path) -> Iterator[tuple[Record, RowT]]:
        """The gold rows of a file that is being labelled, without those whose gold cells are still empty."""
        names = [self.task.config.data.fields.get(field, field) for field in self.task.row_type.gold_fields]

        def is_open(record: Record | BadRow) -> bool:
            cells = (record.fields.get(name, 0) for name in names) if isinstance(record, Record) else [0]
            return all(cell is None or not str(cell).strip() for cell in cells)

        return self.bad_rows.without(self._fields(True).rows(filterfalse(is_open, self.records(path, gold=True))))

    def objects(self, rows: Rows, *, gold: bool) -> list[RowT]:
        """Rows from Python. Where the task has one input, a text to predict is a row too."""
        field, *others = self.task.row_type.input_fields
        return self.rows_of(
            read_objects(rows, expected=self._expected(), text_field=None if others or gold else field), gold=gold
        )

    def rows_of(self, records: Iterable[Record], *, gold: bool) -> list[RowT]:
        laid_out = self._laid_out(records, self._source(Path("rows"), ()), gold)
        return list(map(self._fields(gold).row, BadRows().without(laid_out)))

    def file(self, path: Path) -> Iterator[tuple[Record, RowT]]:
        """The rows of a file that the config names, which must use the names in `data.fields`."""
        strict = not self.format(path).names_its_fields
        return self.bad_rows.without(self._fields(gold=True).rows(self.records(path), strict=strict))

    def split(self, split: SplitName) -> Iterator[RowT]:
        return (row for _, row in self.numbered(split))

    def numbered(self, split: SplitName) -> Iterator[tuple[int, RowT]]:
        """The rows of the files that the config names for a split, each with the number of its file."""
        section = "retrieval" if split == "corpus" else "data"
        paths = getattr(getattr(self.task.config, section), split) or []
        is_empty = bool(paths)
        for number, path in enumerate(paths):
            for _, row in self.file(path):
                is_empty = False
                yield number, row
        if is_empty:
            raise GenError(f"{section}.{split} has no rows: {', '.join(map(str, paths))}. Name a file with data.")

    def table(self, path: Path, wanted: Collection[str]) -> Iterator[Record]:
        """Records that are not the task's rows."""
        if path in self._given:
            return read_objects(self._given[path], str(path), wanted, text_field="name")
        setting = self.task.config.data.format
        format = format_of(source := self._source(path, wanted), FORMATS, setting if setting in FORMATS else None)
        return self.bad_rows.without(format.read(source))

    def predictions(self, path: Path, also: Collection[str] = ()) -> Records:
        """The records of a file that `gen generate` wrote, whatever format the run read."""
        source = self._source(path, [*self._expected(), "prediction", *also])
        return self._laid_out(format_of(source).read(source), source, gold=True)

    def records(self, path: Path, also: Collection[str] = (), *, gold: bool = True) -> Records:
        """The records of a file, whatever its format and layout, with the bad ones."""
        source = self._source(path, [*self._expected(), *also])
        if path in self._given:
            return self._laid_out(read_objects(self._given[path], str(path), self._expected()), source, gold)
        return self._laid_out(self.format(path).read(source), source, gold)

    def _laid_out(self, records: Iterable[Record | BadRow], source: DataFile, gold: bool) -> Records:
        wanted = Wanted(source, gold, self.task.config.data.fields, self.task.row_type.input_fields[-1])
        return laid_out(records, self.task.layouts, wanted)

    def _fields(self, gold: bool) -> FieldMap[RowT]:
        row, scope = self.task.row_type, self._scope()
        needed, optional = [*row.input_fields], [*row.optional_input_fields]
        if gold:
            needed += row.gold_fields
            optional += row.optional_gold_fields
        data = self.task.config.data
        return FieldMap(row, [*needed, *scope], scope | data.fields, optional, data.templates)

    def _scope(self) -> dict[str, str]:
        retrieval = self.task.config.retrieval
        named = {"group": retrieval.same, "date": retrieval.earlier}
        return {field: name for field, name in named.items() if name and issubclass(self.task.row_type, RetrievingRow)}

    def _expected(self) -> list[str]:
        task, row = self.task, self.task.row_type
        own = (*row.input_fields, *row.gold_fields, *row.optional_gold_fields)
        names = [name for field in own for name in names_of(row, field)]
        names += (column for template in task.config.data.templates.values() for column in columns_of(template))
        return [*names, *self._scope().values(), *filter(None, task.config.data.fields.values())]

    def format(self, path: Path) -> Format:
        return format_of(self._source(path, ()), self.task.formats, self.task.config.data.format)

    def _source(self, path: Path, expected: Collection[str]) -> DataFile:
        data = self.task.config.data
        return DataFile(path, data.encoding_of(path), expected, data.format is not None, self.task.config)
