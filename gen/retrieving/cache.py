"""The neighbours of training rows, kept on disk for other seeds and other values of k."""

import json
import os
from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from gen.console import log
from retrieval import Neighbour
from retrieval.reranking import Reranker

FORMAT_VERSION = 1  # part of the key. Raise it with any change to which neighbours are found.


class NeighbourCache:
    """What is missing or damaged is found again, so the folder may be deleted at any time."""

    def __init__(self, depends_on: Any) -> None:
        key = sha256(json.dumps([FORMAT_VERSION, version("gen-seq2seq"), depends_on]).encode()).hexdigest()[:32]
        root = Path(os.environ.get("GEN_CACHE") or user_cache_path("gen"))
        self._neighbours, self._rerankers = (root / f"{name}-{key}.json" for name in ("neighbours", "rerankers"))

    def read_neighbours(self, k: int, targets: Sequence[str]) -> list[list[Neighbour]] | None:
        """Without their sources."""
        if not (stored := _read(self._neighbours)) or stored["k"] < k:
            return None
        log.info(f"The training rows' neighbours are read from {self._neighbours}.")
        return [
            [Neighbour(row, target or targets[row], score) for row, target, score in each] for each in stored["rows"]
        ]

    def write_neighbours(self, k: int, found: Sequence[Sequence[Neighbour]]) -> None:
        """Text is kept only where it came from a user's index."""
        rows = [[(row, target * isinstance(row, str), score) for row, target, score, _ in each] for each in found]
        _write(self._neighbours, {"k": k, "rows": rows})

    def read_rerankers(self) -> list[Reranker]:
        return [Reranker(**fields) for fields in _read(self._rerankers) or []]

    def write_rerankers(self, rerankers: Sequence[Reranker]) -> None:
        _write(self._rerankers, list(map(vars, rerankers)))


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def _write(path: Path, value: Any) -> None:
    partial = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(json.dumps(value), encoding="utf-8")
        partial.replace(path)
    except OSError as error:
        log.warning(f"Neighbours cannot be kept in {path.parent}: {error.strerror}. Set GEN_CACHE to another folder.")
