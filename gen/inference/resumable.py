"""An output file that the same job can go on with after a kill.

Before a chunk is appended, it is put in a journal beside the file, with digests of the job, of the input so far and of
the bytes before it. So whatever a kill leaves is known to be ours, and is completed and never cut.
"""

import json
import os
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from gen.datasets.input import Input
from gen.errors import GenError, writing
from gen.io.encoders import RowEncoder, Rows
from gen.io.output import REMEDY, beside, is_unfinished
from gen.io.records import Record
from gen.io.values import Number
from gen.utils.console import counted, log
from gen.utils.inputs import raise_input_conflict

FORMAT_VERSION = 1
_BLOCK = 2**20


class _Entry(BaseModel):
    """The journal's first line. The chunk's bytes follow it."""

    format_version: int = FORMAT_VERSION
    job: str
    columns: list[str]
    rows: int  # with the chunk's
    input_digest: str
    size_before: int
    digest_before: str


class ResumableOutput:
    """An output that is written in chunks. `job` is a digest of all that decides the predictions."""

    def __init__(self, path: Path, job: str, source: Input[Any], *, overwrite: bool) -> None:
        self._path, self._journal, self._job = path, beside(path, "journal"), job
        self._encoder, self._read, self._written = RowEncoder(path, source.columns), sha256(), sha256()
        self.rows = self._size = 0
        if is_unfinished(path) and not overwrite:
            with writing(path, REMEDY):
                self._resume(source)

    def append(self, records: Sequence[Record], rows: Rows) -> None:
        raise_input_conflict()
        data = self._encoder.encode(rows)
        self._count_input(records)
        entry = _Entry(
            job=self._job,
            columns=self._encoder.columns,
            rows=self.rows + len(records),
            input_digest=self._read.hexdigest(),
            size_before=self._size,
            digest_before=self._written.hexdigest(),
        )
        with writing(self._path, "Free some space, and run the same command again to go on."):
            if not self._size:
                self._path.write_bytes(b"")
            partial = beside(self._path, "partial")
            _write_through(partial, "wb", entry.model_dump_json().encode() + b"\n" + data)
            partial.replace(self._journal)
            self._extend(data)
        self.rows = entry.rows

    @property
    def columns(self) -> list[str]:
        return self._encoder.columns

    def add_column(self, name: str) -> None:
        self._encoder.add_column(name)

    def finish(self) -> None:
        self._journal.unlink(missing_ok=True)

    def _resume(self, source: Input[Any]) -> None:
        entry, chunk = self._read_journal()
        if entry.job != self._job:
            raise self._refusal("was begun with another run or other settings")
        self._count_input(source.skip(entry.rows))
        if self._read.hexdigest() != entry.input_digest:
            raise self._refusal(f"was begun with an input that differed in its first {counted(entry.rows, 'row[|s]')}")
        with self._path.open("rb") as file:
            while block := file.read(min(entry.size_before - self._size, _BLOCK)):
                self._count_output(block)
            tail = file.read(len(chunk) + 1)
        if self._written.hexdigest() != entry.digest_before or not chunk.startswith(tail):
            raise self._refusal("has been changed since its job stopped")
        self._count_output(tail)
        self._extend(chunk[len(tail) :])
        self.rows, self._encoder = entry.rows, RowEncoder(self._path, entry.columns, is_started=bool(entry.columns))
        log.info(f"Going on after the {counted(self.rows, 'row[|s]')} that {self._path} holds.")

    def _read_journal(self) -> tuple[_Entry, bytes]:
        first_line, _, chunk = self._journal.read_bytes().partition(b"\n")
        try:
            entry = _Entry.model_validate_json(first_line)
        except ValidationError as error:
            raise self._refusal(f"has a damaged journal, {self._journal.name}") from error
        if entry.format_version > FORMAT_VERSION:
            raise self._refusal("was begun by a newer release of gen")
        return entry, chunk

    def _refusal(self, reason: str) -> GenError:
        return GenError(f"--output {self._path} {reason}. Name another file, or add --overwrite to start again.")

    def _extend(self, data: bytes) -> None:
        _write_through(self._path, "ab", data)
        self._count_output(data)

    def _count_input(self, records: Iterable[Record]) -> None:
        for record in records:
            self._read.update(_canonical(record))

    def _count_output(self, data: bytes) -> None:
        self._written.update(data)
        self._size += len(data)


def _canonical(record: Record) -> bytes:
    """What the input's digest is taken of. A change here needs a new format version."""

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
