"""Results to files."""

import gzip
import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any

from gen.errors import GenError
from gen.records import STANDARD_STREAM


def check_output(path: Path, inputs: Iterable[Path], overwrite: bool, option: str = "--output") -> None:
    """Refuse a path at which writing would lose something."""
    if path == STANDARD_STREAM:
        return
    if path.is_dir():
        raise GenError(f"{option} {path} is a folder. Name a file.")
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


def write_rows(path: Path, batches: Iterable[Iterable[Mapping[str, Any]]]) -> None:
    """Write each batch as it comes, so that an error keeps the ones before it. `-` is stdout."""
    with _open(path) as file:
        for batch in batches:
            lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in batch)
            # Half of a surrogate pair in a field that is passed through goes back to being a JSON escape.
            file.write(lines.encode("utf-8", errors="backslashreplace"))
            file.flush()


def write_page(path: Path, page: str) -> None:
    with _open(path) as file:
        file.write(page.encode("utf-8"))


def _open(path: Path) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    if path == STANDARD_STREAM:
        return nullcontext(sys.stdout.buffer)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return gzip.open(path, "wb") if path.suffix.lower() == ".gz" else path.open("wb")
    except OSError as error:
        raise GenError(f"cannot write {path}: {error.strerror}. Name another file.") from error
