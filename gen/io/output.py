"""Writes outputs atomically: an output holds either the whole new result or what it held before."""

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
from gen.io.workbook_cells import with_cell_types
from gen.io.workbook_writer import write_workbook
from gen.utils.console import log
from gen.utils.inputs import raise_input_conflict

Converter = Callable[[Callable[[], Iterable[Mapping[str, Any]]], BinaryIO], None]  # it may go through the rows twice
CONVERTERS: dict[str, Converter] = {".xlsx": write_workbook, ".parquet": write_parquet, ".pq": write_parquet}
REMEDY = "Free some space, or name another file."


def beside(path: Path, kind: str) -> Path:
    """Return the path of a hidden working file of an output, such as `.out.csv.journal`."""
    path = path.resolve() if path.is_symlink() else path
    return path.parent / f".{path.name}.{kind}"


def names_a_folder(output: str | Path) -> bool:
    """Return whether an output was written with a slash at its end. A `Path` has lost that slash."""
    return str(output).endswith(("/", os.sep))


def output_file(output: str | Path) -> Path:
    """Return the path of an output that must be a file."""
    if names_a_folder(output):
        example = Path(output, "rows.jsonl")
        raise GenError(f"--output {output} ends in a slash, but this job writes a file. Name one, such as {example}.")
    return Path(output)


def is_table(path: Path) -> bool:
    """Return whether the ending names a format with columns."""
    return ending(path) in SEPARATORS or ending(path) in CONVERTERS


def is_spreadsheet(path: Path) -> bool:
    """Return whether the ending names a table that people read, in which scores are rounded."""
    return is_table(path) and CONVERTERS.get(ending(path)) is not write_parquet


def has_content(path: Path) -> bool:
    """Return whether the path is a file that is not empty."""
    return path.is_file() and path.stat().st_size > 0


def is_unfinished(path: Path) -> bool:
    """Return whether the file is the output of a job that has not finished."""
    return path.is_file() and beside(path, "journal").is_file()


def write_rows(path: Path, batches: Iterable[Rows], columns: Sequence[str] = ()) -> None:
    """Write rows to a file, or to stdout for `-`, in the format that the ending names.

    If a bad row stops the job, the rows before it are kept, because a pipe cannot be read again. They become the
    output unless they would replace an earlier one, and then they go to a hidden file beside it.
    """
    if converter := CONVERTERS.get(ending(path)):
        _write_converted(path, batches, converter)
        return
    encoder = RowEncoder(path, columns)
    bad_row = None
    with opened(path) as file:
        try:
            for batch in batches:
                file.write(encoder.encode(batch))
                file.flush()
        except BadRowError as error:
            if is_stream(path) or not file.tell():
                raise
            if has_content(path):
                shutil.copyfile(beside(path, "partial"), beside(path, "rows"))
                _warn_of_kept_rows(path)
                raise
            bad_row = error
    if bad_row:
        raise bad_row


def _write_converted(path: Path, batches: Iterable[Rows], converter: Converter) -> None:
    """Gather the rows as JSONL in a hidden file, and then convert that to the output's format."""
    spool = beside(path, "rows")
    with writing(path, REMEDY):
        spool.unlink(missing_ok=True)  # the rows of an earlier job must not pass for this job's
    try:
        write_rows(spool, (to_convert(batch, converter) for batch in batches))
    except BadRowError:
        if spool.exists() and has_content(path):
            _warn_of_kept_rows(path)
        elif spool.exists():
            convert(spool, path, converter)
        raise
    convert(spool, path, converter)


def _warn_of_kept_rows(path: Path) -> None:
    log.warning(f"{path} is not replaced. The rows before the bad one are in {beside(path, 'rows')}.")


def to_convert(rows: Rows, converter: Converter | None) -> Rows:
    """Return rows as they are to be gathered for a converter. For a workbook, cells keep their types."""
    return list(map(with_cell_types, rows)) if converter is write_workbook else rows


def spooled_rows(spool: Path) -> Iterator[Any]:
    """Yield the rows that were gathered as JSONL."""
    with spool.open("rb") as file:
        yield from (JSON.decode(line.decode()) for line in file)


def convert(spool: Path, path: Path, converter: Converter) -> None:
    """Write a format that cannot be appended to, from rows that were gathered as JSONL. They stay if that fails."""
    try:
        with opened(path) as file, ExitStack() as stack:
            is_gzipped = path.suffix.lower() == ".gz"
            target: Any = stack.enter_context(GzipFile("", "wb", 6, file, 0)) if is_gzipped else file
            converter(lambda: spooled_rows(spool), target)
    except GenError as error:
        raise GenError(f"{path}: {error} The rows are kept as JSONL in {spool}.") from error
    spool.unlink()


def write_text(path: Path, text: str) -> None:
    """Write a text as UTF-8 to a file, or to stdout for `-`."""
    with opened(path) as file:
        file.write(text.encode("utf-8", errors="backslashreplace"))
        file.flush()


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Open an output for writing. A file is replaced only when the block ends without an error."""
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
