"""The `--input` of a command, in chunks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple

from gen.console import log
from gen.errors import GenError
from gen.records import STANDARD_STREAM, Record
from gen.rows import RowT
from gen.tasks.base import Task

_CHUNK_ROWS = 1024


class Chunk(NamedTuple, Generic[RowT]):
    records: list[Record]
    rows: list[RowT]


class Input(Generic[RowT]):
    """A file is checked whole when this is made. A pipe can be read only once, so it is checked as it comes."""

    def __init__(self, path: Path, task: Task[RowT, Any, Any], added_fields: Sequence[str]) -> None:
        self._path, self._task, self._added_fields = path, task, added_fields
        is_pipe = path == STANDARD_STREAM or path.is_fifo() or path.is_char_device()
        self.total = None if is_pipe else sum(1 for _ in self._rows())

    def chunks(self) -> Iterator[Chunk[RowT]]:
        """The rows before a bad one are still given out, and then its error is raised."""
        chunk, replaced = Chunk[RowT]([], []), set[str]()
        try:
            for record, row in self._rows():
                replaced.update(record.fields.keys() & self._added_fields)
                chunk.records.append(record)
                chunk.rows.append(row)
                if len(chunk.rows) == _CHUNK_ROWS:
                    yield chunk
                    chunk = Chunk([], [])
        except GenError:
            yield chunk
            raise
        yield chunk
        if replaced:
            log.warning(f"The input already had {', '.join(sorted(replaced))}; the output holds the new values.")

    def _rows(self) -> Iterator[tuple[Record, RowT]]:
        return self._task.reader(gold=False).stream(self._task.records(self._path))
