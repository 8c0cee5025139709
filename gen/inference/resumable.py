"""An output file that the same job can resume after a kill.

Before a chunk is appended, it is put in a journal beside the file, with digests of the job, of the input so far and of
the bytes before it. So whatever a kill leaves is known to be ours, and is completed and never truncated.
"""

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from gen.datasets.input import Input
from gen.errors import GenError, writing
from gen.io.encoders import RowEncoder, Rows
from gen.io.files import file_digests
from gen.io.output import REMEDY, beside, has_content, is_unfinished
from gen.io.records import Record
from gen.io.values import Number
from gen.utils.console import counted, log
from gen.utils.inputs import raise_input_conflict

FORMAT_VERSION = 1
_BLOCK_SIZE = 2**20


class _Entry(BaseModel):
    """The journal's first line. The chunk's bytes follow it."""

    format_version: int = FORMAT_VERSION
    job: str
    columns: list[str]
    rows: int  # including the chunk's
    input_digest: str
    size_before: int
    digest_before: str
    replaces: str | None = None  # the digest of an earlier output that the user allowed this job to replace


class _MismatchError(Exception):
    """The unfinished output is not this job's. The argument finishes a sentence about that output."""


class ResumableOutput:
    """Writes an output in chunks, and continues it if the same job left it unfinished.

    Args:
        path: The file that grows: the output itself, or the JSONL from which it is converted at the end.
        job: A digest of all that decides the predictions.
        source: The input. Rows that the file already holds are skipped in it.
        output: The file that the user named.
        overwrite: Whether another job's unfinished file is replaced. If not, it is refused.
    """

    rows: int  # the input rows whose output the file holds

    def __init__(self, path: Path, job: str, source: Input[Any], *, output: Path, overwrite: bool) -> None:
        self._path = path
        self._output = output
        self._journal = beside(path, "journal")
        self._job = job
        self._replaces = file_digests([output])[0] if path != output and has_content(output) else None
        self._reset(source)
        if not is_unfinished(path):
            return
        with writing(path, REMEDY):
            try:
                self._resume(source)
            except _MismatchError as reason:
                if not overwrite:
                    raise GenError(
                        f"--output {output} {reason}. Name another file, or add --overwrite to start again."
                    ) from None
                source.rewind()
                self._reset(source)

    @property
    def columns(self) -> list[str]:
        """The columns of the output, as far as they are known."""
        return self._encoder.columns

    def add_column(self, name: str) -> None:
        """Add a column that only later rows may have, if the header is still to be written."""
        self._encoder.add_column(name)

    def append(self, records: Sequence[Record], rows: Rows) -> None:
        """Write the output rows of the next input records."""
        raise_input_conflict()
        data = self._encoder.encode(rows)
        self._count_input(records)
        entry = _Entry(
            job=self._job,
            columns=self._encoder.columns,
            rows=self.rows + len(records),
            input_digest=self._input_digest.hexdigest(),
            size_before=self._size,
            digest_before=self._output_digest.hexdigest(),
            replaces=self._replaces,
        )
        next_journal = beside(self._path, "partial")
        with writing(self._path, "Free some space, and run the same command again to go on."):
            _write_through(next_journal, "wb", entry.model_dump_json().encode() + b"\n" + data)
            if self._size:
                next_journal.replace(self._journal)
                self._extend(data)
            else:
                self._start(data, next_journal)
        self.rows = entry.rows

    def finish(self) -> None:
        """Mark the output as complete."""
        self._journal.unlink(missing_ok=True)

    def _reset(self, source: Input[Any]) -> None:
        self._encoder = RowEncoder(self._path, source.columns)
        self._input_digest = sha256()
        self._output_digest = sha256()
        self._size = 0
        self.rows = 0

    def _start(self, data: bytes, next_journal: Path) -> None:
        """Write the first chunk. An earlier file is replaced only once the chunk and its journal are on disk."""
        first_chunk = beside(self._path, "start")
        try:
            _write_through(first_chunk, "wb", data)
            if self._path.is_file():
                shutil.copymode(self._path, first_chunk)
            next_journal.replace(self._journal)
            first_chunk.replace(self._path.resolve())
        finally:
            first_chunk.unlink(missing_ok=True)
        self._count_output(data)

    def _resume(self, source: Input[Any]) -> None:
        entry, chunk = _read_journal(self._journal)
        if entry.job != self._job:
            raise _MismatchError("was begun with another run or other settings")
        self._count_input(source.skip(entry.rows))
        if self._input_digest.hexdigest() != entry.input_digest:
            raise _MismatchError(f"was begun with an input that differed in its first {counted(entry.rows, 'row[|s]')}")
        with self._path.open("rb") as file:
            while block := file.read(min(entry.size_before - self._size, _BLOCK_SIZE)):
                self._count_output(block)
            tail = file.read(len(chunk) + 1)
        if self._output_digest.hexdigest() != entry.digest_before or not chunk.startswith(tail):
            raise _MismatchError("has been changed since its job stopped")
        self._count_output(tail)
        self._extend(chunk[len(tail) :])
        self.rows = entry.rows
        self._encoder = RowEncoder(self._path, entry.columns, is_started=bool(entry.columns))
        log.info(f"Going on after the {counted(self.rows, 'row[|s]')} that {self._path} holds.")

    def _extend(self, data: bytes) -> None:
        _write_through(self._path, "ab", data)
        self._count_output(data)

    def _count_input(self, records: Iterable[Record]) -> None:
        for record in records:
            self._input_digest.update(_canonical(record))

    def _count_output(self, data: bytes) -> None:
        self._output_digest.update(data)
        self._size += len(data)


def is_being_replaced(output: Path) -> bool:
    """Return whether an unfinished job was allowed to replace this very file, so that resuming needs no flag."""
    spool = beside(output, "rows")
    if not (is_unfinished(spool) and has_content(output)):
        return False
    try:
        entry, _ = _read_journal(beside(spool, "journal"))
    except (_MismatchError, OSError):
        return False
    return [entry.replaces] == file_digests([output])


def _read_journal(path: Path) -> tuple[_Entry, bytes]:
    first_line, _, chunk = path.read_bytes().partition(b"\n")
    try:
        entry = _Entry.model_validate_json(first_line)
    except ValidationError as error:
        raise _MismatchError(f"has a damaged journal, {path.name}") from error
    if entry.format_version > FORMAT_VERSION:
        raise _MismatchError("was begun by a newer release of gen")
    return entry, chunk


def _canonical(record: Record) -> bytes:
    """Return the bytes that stand for a record in the input's digest. A change here needs a new format version."""

    def jsonable(value: Any) -> Any:
        is_number = isinstance(value, Number)
        return float(value) if is_number else to_jsonable_python(value, bytes_mode="base64", fallback=str)

    return json.dumps(record.fields, ensure_ascii=False, default=jsonable).encode() + b"\n"


def _write_through(path: Path, mode: str, data: bytes) -> None:
    """Write to the disk itself, so that a power cut keeps the order of the writes."""
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
