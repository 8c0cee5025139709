"""Writing a result so that its name holds all of it, or what it held before."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from gzip import GzipFile
from pathlib import Path
from typing import Any, BinaryIO

from gen.errors import BadRowError, GenError, writing
from gen.io.csv_files import SEPARATORS
from gen.io.encoders import RowEncoder, Rows
from gen.io.parquet import write_parquet
from gen.io.records import STANDARD_STREAM, ending, is_stream
from gen.io.values import JSON
from gen.io.workbooks import write_workbook
from gen.utils.inputs import raise_input_conflict

Converter = Callable[[Callable[[], Iterable[Mapping[str, Any]]], BinaryIO], None]  # it may go through the rows twice
CONVERTERS: dict[str, Converter] = {".xlsx": write_workbook, ".parquet": write_parquet, ".pq": write_parquet}
REMEDY = "Free some space, or name another file."


def beside(path: Path, kind: str) -> Path:
    """A hidden file that belongs to an output."""
    path = path.resolve() if path.is_symlink() else path
    return path.parent / f".{path.name}.{kind}"


def is_table(path: Path) -> bool:
    return ending(path) in SEPARATORS or ending(path) in CONVERTERS


def has_content(path: Path) -> bool:
    """Return whether the path is a file that is not empty."""
    return path.is_file() and path.stat().st_size > 0


def is_unfinished(path: Path) -> bool:
    return path.is_file() and beside(path, "journal").is_file()


def write_rows(path: Path, batches: Iterable[Rows], columns: Sequence[str] = ()) -> None:
    """Write rows to a file, or to stdout for `-`. Those before a bad one are kept: a pipe is read only once."""
    if converter := CONVERTERS.get(ending(path)):
        try:
            write_rows(spool := beside(path, "rows"), batches)
        except BadRowError:
            if spool.exists():
                convert(spool, path, converter)
            raise
        convert(spool, path, converter)
        return
    encoder, bad_row = RowEncoder(path, columns), None
    with opened(path) as file:
        try:
            for batch in batches:
                file.write(encoder.encode(batch))
                file.flush()
        except BadRowError as error:
            if is_stream(path) or not file.tell():
                raise
            bad_row = error
    if bad_row:
        raise bad_row


def convert(spool: Path, path: Path, converter: Converter) -> None:
    """Write a format that cannot be appended to, from rows that were gathered as JSONL. They stay if that fails."""

    def rows() -> Iterator[Any]:
        with spool.open("rb") as file:
            yield from (JSON.decode(line.decode()) for line in file)

    try:
        with opened(path) as file, ExitStack() as stack:
            is_gzipped = path.suffix.lower() == ".gz"
            converter(rows, stack.enter_context(GzipFile("", "wb", 6, file, 0)) if is_gzipped else file)  # type: ignore[arg-type]
    except GenError as error:
        raise GenError(f"{path}: {error} The rows are kept as JSONL in {spool}.") from error
    spool.unlink()


def write_text(path: Path, text: str) -> None:
    with opened(path) as file:
        file.write(text.encode("utf-8", errors="backslashreplace"))
        file.flush()


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    raise_input_conflict()
    with writing("stdout" if path == STANDARD_STREAM else path, REMEDY):
        if path == STANDARD_STREAM:
            yield sys.stdout.buffer
        elif is_stream(path):
            with path.open("wb") as file:
                yield file
        else:
            partial = beside(path, "partial")
            try:
                with partial.open("wb") as file:
                    if path.is_file():
                        shutil.copymode(path, partial)
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                publish(path)
            finally:
                partial.unlink(missing_ok=True)


def publish(path: Path) -> None:
    """Put an output's partial file in its place."""
    raise_input_conflict()
    beside(path, "partial").replace(path.resolve())
    beside(path, "journal").unlink(missing_ok=True)
