"""Writing a result so that its name holds all of it, or what it held before."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gen.errors import BadRowError, writing
from gen.io.layouts import Layout, Rows
from gen.io.records import STANDARD_STREAM, is_stream

REMEDY = "Free some space, or name another file."


def beside(path: Path, kind: str) -> Path:
    """A hidden file that belongs to an output."""
    path = path.resolve() if path.is_symlink() else path
    return path.parent / f".{path.name}.{kind}"


def is_unfinished(path: Path) -> bool:
    return path.is_file() and beside(path, "journal").is_file()


def write_rows(path: Path, batches: Iterable[Rows], columns: Sequence[str] = ()) -> None:
    """Write rows to a file, or to stdout for `-`. Those before a bad one are kept: a pipe is read only once."""
    layout, bad_row = Layout(path, columns), None
    with opened(path) as file:
        try:
            for batch in batches:
                file.write(layout.encode(batch))
                file.flush()
        except BadRowError as error:
            if is_stream(path) or not file.tell():
                raise
            bad_row = error
    if bad_row:
        raise bad_row


def write_text(path: Path, text: str) -> None:
    with opened(path) as file:
        file.write(text.encode("utf-8", errors="backslashreplace"))
        file.flush()


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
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
    beside(path, "partial").replace(path.resolve())
    beside(path, "journal").unlink(missing_ok=True)
