"""One job at a time for each output."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gen.errors import GenError, writing


@contextmanager
def alone(output: Path, lock_file: Path) -> Iterator[None]:
    """The system frees the lock when its process dies, so a killed job leaves none behind that counts."""
    lock = FileLock(lock_file, timeout=0)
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
