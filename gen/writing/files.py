"""All that one command reads and writes. Nothing is written over an input, by two jobs at once, or by halves."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import IO, Any

from filelock import FileLock, Timeout

from gen.errors import GenError, writing
from gen.reading.formats import FORMATS, NOT_READ
from gen.reading.records import STANDARD_STREAM, ending, is_stream
from gen.writing.bad_rows import SideFile
from gen.writing.output import beside, is_unfinished

_NOT_WRITTEN = {
    *NOT_READ,
    *FORMATS["xlsx"].endings,
    *FORMATS["parquet"].endings,
    *(".conll", ".iob", ".iob2", ".bio", ".bioes", ".arrow", ".feather"),
}
_OWN_FILES = ("lock", "partial", "journal")


class Files(ExitStack):
    """A command names what it reads, and claims each file before it writes it. The claims end with the block."""

    def __init__(self, reads: Iterable[Path | None], *, overwrite: bool = False) -> None:
        super().__init__()
        self._reads, self._overwrite, self._claimed = list(filter(None, reads)), overwrite, set[Path]()
        self._read_files = {_identity(sys.stdin if path == STANDARD_STREAM else path) for path in self._reads} - {None}
        for path in self._reads:
            if is_unfinished(path):
                raise GenError(
                    f"{path} is the output of a job that has not finished. Run that command again to finish it or, "
                    f"to use the rows that it has, delete {beside(path, 'journal')}."
                )
        if _identity(sys.stdout) in self._read_files:
            raise GenError("stdout is redirected to a file that is also an input. Name another file.")

    def rows(self, path: Path, *, resumes: bool = False) -> None:
        """Claim the `--output` of a command that writes rows."""
        if ending(path) in _NOT_WRITTEN:
            raise GenError(f"--output {path}: {ending(path)} files are not written. Use .jsonl, or .csv for Excel.")
        self.claim(path, "--output", may_exist=resumes and is_unfinished(path))

    def report(self, path: Path | None) -> None:
        if path == STANDARD_STREAM:
            raise GenError("--report cannot be stdout, which has the metrics. Name a file.")
        if path:
            self.claim(path, "--report")

    def side_file(self, output: Path, *, skip: bool) -> SideFile:
        """Where bad rows go, if they are skipped: beside the output, or for a stream in the working directory."""
        path = Path("bad-rows.jsonl") if is_stream(output) else Path(f"{output}.bad-rows.jsonl")
        # It describes an output file, and goes when that does.
        is_replaced = output.resolve() in self._claimed and (self._overwrite or is_unfinished(output))
        if not skip:
            is_stale = is_replaced and self._overwrite and _identity(path) not in self._read_files
            return self.enter_context(SideFile(None, stale=path if is_stale else None))
        reads_a_stream = any(map(is_stream, self._reads))
        self.claim(path, "the side file", may_exist=is_replaced or not reads_a_stream)
        side_file = SideFile(path, replaces=self._overwrite or is_replaced, is_only_copy=reads_a_stream)
        return self.enter_context(side_file)

    def claim(self, path: Path, role: str, *, may_exist: bool = False) -> None:
        """Refuse a path at which writing would lose something, and lock any other."""
        if is_stream(path):
            return
        if path.is_dir():
            raise GenError(f"{role} {path} is a folder. Name a file.")
        for each in (path, *(beside(path, kind) for kind in _OWN_FILES)):
            if _identity(each) in self._read_files:
                raise GenError(f"{role} {each} is also an input. Name another file, or rename the input.")
        if path.resolve() in self._claimed:
            raise GenError(f"{role} {path} is written for something else too. Name another file.")
        self.enter_context(alone(path, beside(path, "lock")))
        self._claimed.add(path.resolve())
        if path.is_file() and path.stat().st_size and not (self._overwrite or may_exist):
            raise GenError(f"{role} {path} already exists. Name another file, or add --overwrite.")


@contextmanager
def alone(output: Path, lock_file: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, so a killed job leaves none behind that counts."""
    lock = FileLock(lock_file, timeout=0)
    made = [folder for folder in lock_file.parents if not folder.exists()]
    with writing(output, "Name another output."):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise GenError(f"another job is writing to {output}. Wait for it, or name another output.") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows keeps an open file
            lock_file.unlink()
        lock.release()
        with suppress(OSError):  # unless the job stopped before it wrote anything
            for folder in made:
                folder.rmdir()


def _identity(file: Path | IO[Any]) -> tuple[int, int] | None:
    """The same for every name of a regular file."""
    try:
        status = file.stat() if isinstance(file, Path) else os.fstat(file.fileno())
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if S_ISREG(status.st_mode) else None
