"""Computes the SHA-256 digest of a file."""

import hashlib
from functools import lru_cache
from pathlib import Path


def file_digest(path: Path) -> bytes:
    """Return the SHA-256 digest of a file's content.

    The file is read in blocks. The result is cached until the file changes, because a job asks several times and
    model weights take a second to read.

    Args:
        path: The file.

    Returns:
        The 32 bytes of the digest.

    Raises:
        OSError: The file cannot be read.

    >>> len(file_digest(Path(__file__)))
    32
    """
    status = path.stat()
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _cached_digest(path.absolute(), version)


@lru_cache
def _cached_digest(path: Path, _version: tuple[int, ...]) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
