"""Where results may be written, and writing them in one go."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gen.errors import GenError, writing
from gen.reading.records import STANDARD_STREAM, ending
from gen.writing.layouts import Layout, Rows

_NOT_WRITTEN = (".xlsx", ".xls", ".parquet")
REMEDY = "Free some space, or name another file."


def check_output(path: Path, inputs: Iterable[Path], overwrite: bool, option: str = "--output") -> None:
    """Refuse a path at which writing would lose something."""
    if path == STANDARD_STREAM:
        return
    if path.is_dir():
        raise GenError(f"{option} {path} is a folder. Name a file.")
    if ending(path) in _NOT_WRITTEN:
        raise GenError(f"{option} {path}: {ending(path)} files are not written. Use .jsonl, or .csv for Excel.")
    if not path.is_file():
        return
    if any(other.exists() and path.samefile(other) for other in inputs):
        raise GenError(f"{option} {path} is also an input. Name another file.")
    if path.stat().st_size and not overwrite:
        raise GenError(f"{option} {path} already exists. Name another file, or add --overwrite.")


def check_report(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    if path == STANDARD_STREAM:
        raise GenError("--report cannot be stdout, which has the metrics. Name a file.")
    check_output(path, inputs, overwrite, "--report")


def write_rows(path: Path, batches: Iterable[Rows], columns: Sequence[str] = ()) -> None:
    """Write each batch as it comes, so that an error keeps the ones before it. `-` is stdout."""
    layout = Layout(path, columns)
    with opened(path) as file:
        for batch in batches:
            file.write(layout.encode(batch))
            file.flush()


def write_text(path: Path, text: str) -> None:
    with opened(path) as file:
        file.write(text.encode("utf-8", errors="backslashreplace"))
        file.flush()


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    with writing("stdout" if path == STANDARD_STREAM else path, REMEDY):
        if path == STANDARD_STREAM:
            yield sys.stdout.buffer
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            yield file
