"""Keeps results on disk for later jobs. A missing or incomplete entry is made again, so any may be deleted."""

import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, NamedTuple

from platformdirs import user_cache_path

from gen.errors import writing
from gen.utils.console import log

_KEPT = 6  # entries of each kind; the most recently used stay
_ABANDONED_AFTER = 7 * 24 * 3600  # seconds
_KEY_LENGTH = 32
_ANY_KEY = "[0-9a-f]" * _KEY_LENGTH  # a glob pattern, which tells our entries from other things in the folder
_OWNER_ONLY = 0o700  # entries hold training text
_SIZES = "sizes.json"
REMEDY = "Free some space, or set GEN_CACHE to another folder."


class CacheEntry(NamedTuple):
    folder: Path
    is_new: bool


def cached(kind: str, depends_on: Any, fill: Callable[[Path], object]) -> CacheEntry:
    """Return the entry for a kind and a JSON key, and call `fill` to write it if the cache lacks it.

    `fill` gets an empty folder. The entry appears only once it is complete.
    """
    folder = _folder(kind, depends_on)
    with writing(folder.parent, REMEDY):
        if is_new := not _is_complete(folder):
            with TemporaryDirectory(prefix=f"partial-{folder.name[-_KEY_LENGTH:]}-", dir=folder.parent) as scratch:
                (partial := Path(scratch, kind)).mkdir(_OWNER_ONLY)
                fill(partial)
                (partial / _SIZES).write_text(_sizes(partial))
                for file in partial.iterdir():
                    file.chmod(_OWNER_ONLY & 0o666)
                _publish(partial, folder)
        os.utime(folder)
    _evict(kind, folder.parent)
    return CacheEntry(folder, is_new)


def find_cached(kind: str, depends_on: Any) -> Path | None:
    """Return the folder of an entry, or None if the cache lacks it."""
    with suppress(OSError):
        if _is_complete(folder := _folder(kind, depends_on)):
            os.utime(folder)
            return folder
    return None


def _folder(kind: str, depends_on: Any) -> Path:
    user = os.getuid() if hasattr(os, "getuid") else None  # users who share the folder cannot read each other's entries
    key = sha256(json.dumps([code_digest(), user, depends_on]).encode()).hexdigest()[:_KEY_LENGTH]
    return cache_root() / f"{kind}-{key}"


def cache_root() -> Path:
    """Return the folder of the cache, which is `GEN_CACHE` if that is set."""
    given = _writable(Path(os.environ.get("GEN_CACHE") or user_cache_path("gen")))
    return given if isinstance(given, Path) else Path(given.name)


@cache
def _writable(root: Path) -> Path | TemporaryDirectory[str]:
    """Return `root`, or a temporary folder if it cannot be written. A read-only home should not stop a job."""
    try:
        root.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
        TemporaryFile(dir=root).close()
    except OSError as error:
        log.warning(f"Nothing can be kept in {root}: {error.strerror}. Set GEN_CACHE to another folder.")
        return TemporaryDirectory(prefix="gen-")
    # The folder may be the user's own and hold other things, so only gen's entries are made private.
    for entry in root.glob(f"*-{_ANY_KEY}"):
        with suppress(OSError):  # it is another user's
            entry.chmod(_OWNER_ONLY)
    return root


@cache
def code_digest() -> str:
    """Return a digest of our source files. The version is not enough, because an install from git keeps it."""
    root = Path(__file__).parents[2]
    digest = sha256()
    for path in sorted(file for name in ("gen", "retrieval", "templates") for file in (root / name).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _sizes(folder: Path) -> str:
    return json.dumps({path.name: path.stat().st_size for path in sorted(folder.iterdir()) if path.name != _SIZES})


def _is_complete(folder: Path) -> bool:
    return (folder / _SIZES).is_file() and (folder / _SIZES).read_bytes() == _sizes(folder).encode()


def _publish(partial: Path, folder: Path) -> None:
    if folder.exists() and not _is_complete(folder):
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # another job was faster
        partial.rename(folder)


def _evict(kind: str, root: Path) -> None:
    """Delete the least recently used entries of a kind, and what killed jobs have left half-written."""
    with suppress(FileNotFoundError):  # another job is deleting them too
        by_use = sorted(root.glob(f"{kind}-{_ANY_KEY}"), key=os.path.getmtime)
        partial = root.glob(f"partial-{_ANY_KEY}-*")
        abandoned = [folder for folder in partial if time.time() - folder.stat().st_mtime > _ABANDONED_AFTER]
        for folder in by_use[:-_KEPT] + abandoned:
            shutil.rmtree(folder, ignore_errors=True)
