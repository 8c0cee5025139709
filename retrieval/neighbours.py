"""From search hits to the targets that a model is shown."""

import json
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from retrieval.index import Index
from retrieval.search import Searcher

_SPARE_HITS = 3  # the row itself and a duplicate or two
_HITS_PER_SEARCH = 2**20


class Neighbour(NamedTuple):
    row: int
    target: str
    score: float


class Retriever:
    """A searcher over some rows' sources, with those rows' targets."""

    def __init__(self, searcher: Searcher, targets: Sequence[str]) -> None:
        self.searcher = searcher
        self.targets = targets

    def neighbours(
        self, queries: Sequence[str], k: int, skip: Callable[[int, int], bool] | None = None
    ) -> list[list[Neighbour]]:
        """For each query, the `k` best rows for which `skip(position of the query, row)` is false."""
        found: list[list[Neighbour]] = [[] for _ in queries]
        pending = list(range(len(queries))) if k else []
        depth = k + _SPARE_HITS if skip else k
        while pending:
            size = max(_HITS_PER_SEARCH // depth, 1)
            unfilled = []
            for start in range(0, len(pending), size):
                batch = pending[start : start + size]
                for query, hits in zip(batch, self.searcher.search([queries[i] for i in batch], depth), strict=True):
                    kept = (hit for hit in hits if not (skip and skip(query, hit.row)))
                    found[query] = [Neighbour(row, self.targets[row], score) for row, score in islice(kept, k)]
                    if len(found[query]) < k and len(hits) == depth:
                        unfilled.append(query)
            pending, depth = unfilled, depth * 4
        return found

    def save(self, folder: str | Path) -> None:
        """Write the targets, and the searcher if it is an embedded index."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "targets.json").write_text(json.dumps(list(self.targets), ensure_ascii=False), encoding="utf-8")
        if isinstance(self.searcher, Index):
            self.searcher.save(folder)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        return cls(Index.load(folder), json.loads(Path(folder, "targets.json").read_bytes()))
