"""From search hits to the targets that a model is shown."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from retrieval.search import Scope, Searcher, check_texts

_SPARE_HITS = 3  # the row itself and a duplicate or two
_HITS_PER_SEARCH = 2**16


class Neighbour(NamedTuple):
    row: int | str  # a string is the id of a document in an index that gen did not make
    target: str
    score: float
    source: str = ""


Skip = Callable[[int, Neighbour], bool]  # given the position of the query


class Finder(ABC):
    def neighbours(
        self, queries: Sequence[str], k: int, skip: Skip | None = None, scopes: Sequence[Scope] = ()
    ) -> list[list[Neighbour]]:
        """For each query, the `k` best rows that have a target and are not skipped."""
        check_texts(queries, scopes, k)
        scopes = scopes or [Scope()] * len(queries)
        found: list[list[Neighbour]] = [[] for _ in queries]
        pending = list(range(len(queries))) if k else []
        depth = k + _SPARE_HITS if skip else k
        while pending:
            size = max(_HITS_PER_SEARCH // depth, 1)
            unfilled = []
            for start in range(0, len(pending), size):
                batch = pending[start : start + size]
                best = self._best([queries[query] for query in batch], depth, [scopes[query] for query in batch])
                for query, hits in zip(batch, best, strict=True):
                    kept = (hit for hit in hits if hit.target and not (skip and skip(query, hit)))
                    found[query] = list(islice(kept, k))
                    if len(found[query]) < k and len(hits) == depth:
                        unfilled.append(query)
            pending, depth = unfilled, depth * 4
        return found

    @abstractmethod
    def _best(self, queries: Sequence[str], k: int, scopes: Sequence[Scope]) -> list[list[Neighbour]]: ...


class Retriever(Finder):
    """A searcher over some rows' sources, with those rows."""

    def __init__(self, searcher: Searcher, sources: Sequence[str], targets: Sequence[str]) -> None:
        self._searcher, self._sources, self._targets = searcher, sources, targets

    def _best(self, queries: Sequence[str], k: int, scopes: Sequence[Scope]) -> list[list[Neighbour]]:
        return [
            [Neighbour(row, self._targets[row], score, self._sources[row]) for row, score in hits]
            for hits in self._searcher.search(queries, k, scopes)
        ]
