"""From search hits to the targets that a model is shown, and the self-filter that keeps a row from its own answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from retrieval.search import Scope, Searcher, check_texts
from retrieval.words import containment, dice, word_set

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


_ALIKE = 0.75  # one word in four may differ
_CONTAINED = 0.7
_LONGEST_LABEL = 3  # words; targets this short are shared by unrelated rows


class SelfFilter:
    """Says whether a neighbour would give away the target of one of these rows.

    It would if the sources are the same, or if the targets are the same but for a few added words and one source is
    a copy of the other. Rows that merely share a label or a formula stay neighbours.

    >>> sources = ["oil rose by five percent", "oil rose by six percent", "oil had a good week"]
    >>> self_filter = SelfFilter(sources, ["up", "up", "up"])
    >>> [self_filter.gives_away(0, Neighbour(row, "up", 1, source)) for row, source in enumerate(sources)]
    [True, True, False]
    """

    def __init__(self, sources: Sequence[str], targets: Sequence[str], language: str = "en") -> None:
        self._sources, self._targets, self._language = sources, targets, language

    def gives_away(self, row: int, other: Neighbour) -> bool:
        if source_key(self._sources[row]) == source_key(other.source):
            return True
        target, other_target = (word_set(text, self._language) for text in (self._targets[row], other.target))
        if containment(target, other_target) < 1 or dice(target, other_target) < _ALIKE:
            return False
        source, other_source = (word_set(text, self._language) for text in (self._sources[row], other.source))
        if len(target) <= _LONGEST_LABEL:
            return dice(source, other_source) >= _ALIKE
        # Containment also catches a news flash and the full story that grew from it.
        return containment(source, other_source) >= _CONTAINED


@lru_cache(maxsize=2**15)
def source_key(source: str) -> int:
    """A hash that is the same for texts that differ only in case and spacing. Runs store it."""
    text = " ".join(source.lower().split()).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)
