"""The `--input` of a command, in chunks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Generic, NamedTuple

from gen.console import log
from gen.errors import GenError
from gen.records import STANDARD_STREAM, Record, read_records
from gen.rows import RowReader, RowT

_CHUNK_ROWS = 1024


class Chunk(NamedTuple, Generic[RowT]):
    records: list[Record]
    rows: list[RowT]


class Input(Generic[RowT]):
    """A file is checked whole when this is made. A pipe can be read only once, so it is checked as it comes."""

    def __init__(self, path: Path, reader: RowReader[RowT], added_fields: Sequence[str]) -> None:
        self._path, self._reader, self._added_fields = path, reader, added_fields
        is_pipe = path == STANDARD_STREAM or path.is_fifo() or path.is_char_device()
        self.total = None if is_pipe else sum(1 for _ in reader.stream(read_records(path)))

    def chunks(self) -> Iterator[Chunk[RowT]]:
        """The rows before a bad one are still given out, and then its error is raised."""
        chunk, replaced = Chunk[RowT]([], []), set[str]()
        try:
            for record, row in self._reader.stream(read_records(self._path)):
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
