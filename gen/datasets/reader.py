"""The one reader of every task and command."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, Literal

from gen.datasets.fields import FieldMap, names_of
from gen.errors import GenError
from gen.io.formats import FORMATS, format_of
from gen.io.objects import Rows, read_objects
from gen.io.records import BadRows, DataFile, Format, Record, Records
from gen.tasks.base import RowT, Task
from gen.tasks.rows import RetrievingRow

SplitName = Literal["train", "dev", "test", "corpus"]


class RowReader(Generic[RowT]):
    """Reads a task's rows. `given` holds rows from Python, under the names that stand for them in the config."""

    def __init__(
        self, task: Task[RowT, Any, Any], bad_rows: BadRows | None = None, *, given: Mapping[Path, Rows] | None = None
    ) -> None:
        self.task, self.bad_rows, self._given = task, bad_rows or BadRows(), given or {}

    def input(self, path: Path, *, gold: bool, also: Collection[str] = ()) -> Iterator[tuple[Record, RowT]]:
        """New rows, under the file's names or the task's. `also` names other columns that are wanted."""
        return self.bad_rows.without(self._fields(gold).rows(self.records(path, also)))

    def objects(self, rows: Rows, *, gold: bool) -> list[RowT]:
        return list(map(self._fields(gold).row, read_objects(rows, expected=self._expected())))

    def file(self, path: Path) -> Iterator[tuple[Record, RowT]]:
        """The rows of a file that the config names, which must use the names in `data.fields`."""
        strict = not self._format(path).names_its_fields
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
        setting = self.task.config.data.format
        format = format_of(path, FORMATS, setting if setting in FORMATS else None)
        return self.bad_rows.without(format.read(self._source(path, wanted)))

    def predictions(self, path: Path, also: Collection[str] = ()) -> Records:
        """The records of a file that `gen generate` wrote, whatever format the run read."""
        return format_of(path).read(self._source(path, [*self._expected(), "prediction", *also]))

    def records(self, path: Path, also: Collection[str] = ()) -> Records:
        """The records as the format gives them, with the bad ones."""
        if path in self._given:
            return read_objects(self._given[path], str(path), self._expected())
        return self._format(path).read(self._source(path, [*self._expected(), *also]))

    def _fields(self, gold: bool) -> FieldMap[RowT]:
        row, scope = self.task.row_type, self._scope()
        needed, optional = [*row.input_fields], ["examples"] if issubclass(row, RetrievingRow) else []
        if gold:
            needed += row.gold_fields
            optional += row.optional_gold_fields
        return FieldMap(row, [*needed, *scope], scope | self.task.config.data.fields, optional)

    def _scope(self) -> dict[str, str]:
        retrieval = self.task.config.retrieval
        named = {"group": retrieval.same, "date": retrieval.earlier}
        return {field: name for field, name in named.items() if name and issubclass(self.task.row_type, RetrievingRow)}

    def _expected(self) -> list[str]:
        task, row = self.task, self.task.row_type
        own = (*row.input_fields, *row.gold_fields, *row.optional_gold_fields)
        names = [name for field in own for name in names_of(row, field)]
        return [*names, *self._scope().values(), *filter(None, task.config.data.fields.values())]

    def _format(self, path: Path) -> Format:
        return format_of(path, self.task.formats, self.task.config.data.format)

    def _source(self, path: Path, expected: Collection[str]) -> DataFile:
        data = self.task.config.data
        return DataFile(path, data.encoding_of(path), expected, is_format_given=data.format is not None)
