"""The neighbours of training rows, kept on disk for other seeds and other values of k."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from gen.cache import cached
from gen.console import log
from gen.spool import open_spool, write_spool
from gen.views import View
from retrieval import Neighbour
from retrieval.reranking import Reranker

_Stored = list[tuple[int | str, str, float]]  # text is kept only where it came from a user's index


def cached_neighbours(
    depends_on: Any, find: Callable[[], Iterable[list[Neighbour]]], targets: Sequence[str]
) -> Sequence[list[Neighbour]]:
    """Without their sources."""

    def fill(folder: Path) -> None:
        stored = ([(row, target * isinstance(row, str), score) for row, target, score, _ in each] for each in find())
        write_spool(folder / "rows.arrow", _Stored, stored)

    def restore(stored: Any) -> list[Neighbour]:
        return [
            Neighbour(row, target if isinstance(row, str) else targets[row], score) for row, target, score in stored
        ]

    folder, is_new = cached("neighbours", depends_on, fill)
    if not is_new:
        log.info(f"The training rows' neighbours are read from {folder}.")
    return View(open_spool(folder / "rows.arrow", _Stored), restore)


def cached_rerankers(depends_on: Any, learn: Callable[[], Iterable[Reranker]]) -> list[Reranker]:
    def fill(folder: Path) -> None:
        for number, reranker in enumerate(learn()):
            reranker.save(folder / f"reranker-{number}.json")

    return list(map(Reranker.load, sorted(cached("rerankers", depends_on, fill).folder.glob("reranker-*.json"))))
