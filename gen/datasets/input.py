"""Reads the `--input` of a command in chunks."""

import pickle
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Generic, NamedTuple

from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.io.encoders import with_added
from gen.io.records import Record, is_stream
from gen.tasks.base import RowT
from gen.utils.pauses import with_pauses

# The first results come soon. Later chunks are larger, and so make batches with less padding.
_FEWEST_ROWS = 256
_MOST_ROWS = 1024
_PAUSE = 0.02  # seconds. A writer that is silent so long may be waiting for the answer


class Chunk(NamedTuple, Generic[RowT]):
    """Holds some rows, and the records that they were read from."""

    records: list[Record]
    rows: list[RowT]


class Input(Generic[RowT]):
    """Yields the rows of an input. A file is checked first. A pipe is checked while it is read."""

    def __init__(self, reader: RowReader[RowT], path: Path, added_fields: Sequence[str]) -> None:
        self._reader = reader
        self._path = path
        self._rows = reader.input(path, gold=False)
        self._taken = 0
        self._saved: IO[bytes] | None = None
        self.total: int | None = None
        self.columns: list[str] = []  # of the output, if they can be known beforehand
        if not is_stream(path):
            self.total = 0
            names = dict[str, None]()
            for record, _ in reader.input(path, gold=False):
                self.total += 1
                names |= dict.fromkeys(record.fields)
            self.columns = list(with_added(names, dict.fromkeys(added_fields)))

    def all_rows(self) -> Iterator[RowT]:
        """Read every row of a file again."""
        return (row for _, row in self._reader.input(self._path, gold=False))

    def save_skipped_rows(self, file: IO[bytes]) -> None:
        """Copy skipped rows to a temporary file. A pipe needs this for `rewind`, since it cannot be read again."""
        self._saved = file

    def skip(self, count: int) -> Iterator[Record]:
        """Yield the records of the next rows, which `chunks` will then leave out."""
        for record, row in islice(self._rows, count):
            self._taken += 1
            if self._saved:
                pickle.dump((record, row), self._saved)
            yield record

    def rewind(self) -> None:
        """Go back to the first row, if the skipped rows turn out to be another job's."""
        if self._saved:
            self._saved.seek(0)
            replayed = map(pickle.load, [self._saved] * self._taken)
            self._rows = chain(replayed, self._rows)
        elif self._taken:
            assert self.total is not None, "the skipped rows of a pipe were not saved"
            self._rows = self._reader.input(self._path, gold=False)
        self._taken = 0

    def chunks(self, processes: int = 1) -> Iterator[Chunk[RowT]]:
        """Yield chunks for some processes. The rows before a bad one are yielded before its error is raised."""
        chunk = Chunk[RowT]([], [])
        fewest = processes * _FEWEST_ROWS
        most = processes * _MOST_ROWS
        try:
            for read in self._rows if self.total is not None else with_pauses(self._rows, _PAUSE, most):
                if read:
                    chunk.records.append(read[0])
                    chunk.rows.append(read[1])
                if not read or len(chunk.rows) >= min(max(self._taken, fewest), most):
                    self._taken += len(chunk.rows)
                    yield chunk
                    chunk = Chunk([], [])
        except GenError:
            if chunk.rows:
                yield chunk
            raise
        yield chunk
