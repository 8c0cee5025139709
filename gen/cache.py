"""Work that is kept on disk for the next job. Whatever is missing is made again, so it may be deleted at any time."""

import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from platformdirs import user_cache_path

from gen.console import log
from gen.errors import writing

_KEPT = 6  # of each kind, the last used
_ABANDONED_AFTER = 7 * 24 * 3600  # seconds
REMEDY = "Free some space, or set GEN_CACHE to another folder."


def cached(kind: str, depends_on: Any, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` has written, now or for an earlier job. It appears whole or not at all."""
    key = sha256(json.dumps([version("gen-seq2seq"), depends_on]).encode()).hexdigest()[:32]
    folder = cache_root() / f"{kind}-{key}"
    with writing(folder.parent, REMEDY):
        if not folder.exists():
            with TemporaryDirectory(prefix="partial-", dir=folder.parent) as scratch:
                (partial := Path(scratch, kind)).mkdir()
                fill(partial)
                with suppress(OSError):  # another job was faster
                    partial.rename(folder)
        os.utime(folder)
    _make_room(kind, folder.parent)
    return folder


def cache_root() -> Path:
    given = _writable(Path(os.environ.get("GEN_CACHE") or user_cache_path("gen")))
    return given if isinstance(given, Path) else Path(given.name)


@cache
def _writable(root: Path) -> Path | TemporaryDirectory[str]:
    """A container's home is often read-only, and that should not stop a job."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=root).close()
    except OSError as error:
        log.warning(f"Nothing can be kept in {root}: {error.strerror}. Set GEN_CACHE to another folder.")
        return TemporaryDirectory(prefix="gen-")
    return root


def _make_room(kind: str, root: Path) -> None:
    with suppress(FileNotFoundError):  # another job is at it too
        by_use = sorted(root.glob(f"{kind}-*"), key=os.path.getmtime)
        abandoned = [each for each in root.glob("partial-*") if time.time() - each.stat().st_mtime > _ABANDONED_AFTER]
        for folder in by_use[:-_KEPT] + abandoned:
            shutil.rmtree(folder, ignore_errors=True)
