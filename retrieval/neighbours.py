"""Turns search hits into the targets that a model is shown, and keeps a training row from seeing its own target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from rapidfuzz.distance import Indel

from retrieval.search import Scope, Searcher, check_texts
from retrieval.words import containment, dice, word_set

_SPARE_HITS = 3  # for the row itself and a duplicate or two
_HITS_PER_SEARCH = 2**16
_DEPTH_GROWTH = 4
_SKIPS_BEFORE_SHARING = 16  # after this many skipped hits, a query may take the neighbours of a near-duplicate
_MAX_SKIPS = 10_000
_MAX_COMPARED_LENGTH = 5000  # characters
_MIN_SIMILARITY = 0.75  # of two near-duplicates: one word in four may differ
_MIN_CONTAINMENT = 0.7
_END_WORDS = 4
_MAX_LABEL_WORDS = 3  # targets this short are shared by unrelated rows


class Neighbour(NamedTuple):
    """Holds a row that was retrieved for a query.

    Args:
        row: The row's number, from 0. In a search server's index that `gen` did not make, it is the document's id.
        target: The row's target, which a model is shown.
        score: The BM25 score of the row's source for the query.
        source: The row's source, or as much of it as was kept.

    Example:
        >>> Neighbour(row=2, target="oil exports up", score=0.43).target
        'oil exports up'
    """

    row: int | str
    target: str
    score: float
    source: str = ""


Skip = Callable[[int, Neighbour], bool]  # takes the position of the query, and a neighbour that was found for it


class _Search:
    """The state of one call of `Finder.neighbours`: what has been found and skipped for each query."""

    def __init__(
        self,
        best: Callable[..., list[list[Neighbour]]],
        queries: Sequence[str],
        k: int,
        skip: Skip | None,
        scopes: Sequence[Scope],
    ) -> None:
        self._best = best
        self._queries = queries
        self._k = k
        self._skip = skip
        self._scopes = scopes
        self.found: list[list[Neighbour]] = [[] for _ in queries]
        self.skipped: dict[int, list[int | str]] = {}

    def deepen(self, pending: list[int], depth: int, max_skips: int) -> list[int]:
        """Ask for more and more hits until each query has enough. Return the queries that skipped too many first."""
        unfinished: list[int] = []
        while pending:
            batch_size = max(_HITS_PER_SEARCH // depth, 1)
            retry: list[int] = []
            for start in range(0, len(pending), batch_size):
                batch = pending[start : start + batch_size]
                texts = [self._queries[query] for query in batch]
                scopes = [self._scopes[query] for query in batch]
                for query, hits in zip(batch, self._best(texts, depth, scopes), strict=True):
                    self.found[query], self.skipped[query] = self._filter(query, hits)
                    if len(self.found[query]) == self._k or len(hits) != depth:
                        continue
                    if len(self.skipped[query]) >= max_skips:
                        unfinished.append(query)
                    else:
                        retry.append(query)
            pending = retry
            depth *= _DEPTH_GROWTH
        return sorted(unfinished)

    def borrow(self, query: int, other: int) -> bool:
        """Add the neighbours of another query if it is a near-duplicate. Return whether all of them could be used."""
        text = self._queries[query][:_MAX_COMPARED_LENGTH]
        other_text = self._queries[other][:_MAX_COMPARED_LENGTH]
        if Indel.normalized_similarity(text, other_text) < _MIN_SIMILARITY:
            return False
        kept, skipped = self._filter(query, self.found[other])
        known_rows = {neighbour.row for neighbour in self.found[query]}
        added = [neighbour for neighbour in kept if neighbour.row not in known_rows]
        self.found[query] = [*self.found[query], *added][: self._k]
        return not skipped

    def _filter(self, query: int, hits: Sequence[Neighbour]) -> tuple[list[Neighbour], list[int | str]]:
        """Return the first `k` usable hits, and the rows that were skipped before them."""
        kept: list[Neighbour] = []
        skipped: list[int | str] = []
        for hit in hits:
            if len(kept) == self._k:
                break
            if not hit.target:
                continue
            if self._skip and self._skip(query, hit):
                skipped.append(hit.row)
            else:
                kept.append(hit)
        return kept, skipped


class Finder(ABC):
    """Finds the neighbours of queries. A subclass says where the hits come from."""

    def neighbours(
        self, queries: Sequence[str], k: int, skip: Skip | None = None, scopes: Sequence[Scope] = ()
    ) -> list[list[Neighbour]]:
        """Find the most similar rows for each query, with their targets.

        A row with an empty target is left out, and so is a skipped row. The next best rows take their places.

        Args:
            queries: The texts to search for.
            k: The maximum number of neighbours for a query.
            skip: A function that takes a query's position and a neighbour, and returns whether to leave that
                neighbour out. In training, pass `SelfFilter.gives_away`.
            scopes: One `Scope` for each query, or none.

        Returns:
            For each query, up to `k` neighbours, the best first.

        Example:
            >>> from retrieval import Index
            >>> sources = ["Oil prices rose again", "Oil exports rose"]
            >>> retriever = Retriever(Index.build(sources), sources, ["oil up", "exports up"])
            >>> found = retriever.neighbours(sources, k=1, skip=lambda query, neighbour: neighbour.row == query)
            >>> [neighbours[0].target for neighbours in found]
            ['exports up', 'oil up']
        """
        check_texts(queries, scopes, k)
        scopes = scopes or [Scope()] * len(queries)
        search = _Search(self._best, queries, k, skip, scopes)
        pending = list(range(len(queries))) if k else []
        unfinished = search.deepen(pending, k + _SPARE_HITS if skip else k, _SKIPS_BEFORE_SHARING)
        # Each copy of a form letter would have to skip all the other copies. So one searches past them, and the
        # others borrow its neighbours.
        skipped_by: dict[tuple[Scope, int | str], int] = {}
        for query in unfinished:
            skipped = search.skipped.pop(query)
            scope = scopes[query]
            earlier_query = skipped_by.get((scope, skipped[0]))
            if earlier_query is None or not search.borrow(query, earlier_query):
                search.deepen([query], _DEPTH_GROWTH * (len(skipped) + k), _MAX_SKIPS)
                skipped_by |= {(scope, row): query for row in search.skipped.pop(query, ())}
        return search.found

    @abstractmethod
    def _best(self, queries: Sequence[str], k: int, scopes: Sequence[Scope]) -> list[list[Neighbour]]:
        """Return the `k` best rows for each query, and leave none out."""


class Retriever(Finder):
    """Searches the sources of some rows, and returns the rows that it finds with their targets.

    Args:
        searcher: An `Index`, or any other `Searcher`, over `sources`.
        sources: The source of each row, in the order in which they were indexed.
        targets: The target of each row.

    Example:
        >>> from retrieval import Index
        >>> sources = ["Oil prices rose", "Wheat exports fell"]
        >>> retriever = Retriever(Index.build(sources), sources, ["oil up", "wheat down"])
        >>> [neighbour.target for neighbour in retriever.neighbours(["the price of oil"], k=3)[0]]
        ['oil up']
    """

    def __init__(self, searcher: Searcher, sources: Sequence[str], targets: Sequence[str]) -> None:
        self._searcher = searcher
        self._sources = sources
        self._targets = targets

    def _best(self, queries: Sequence[str], k: int, scopes: Sequence[Scope]) -> list[list[Neighbour]]:
        return [
            [Neighbour(row, self._targets[row], score, self._sources[row]) for row, score in hits]
            for hits in self._searcher.search(queries, k, scopes)
        ]


class SelfFilter:
    """Detects the neighbours that would reveal a training row's own target.

    A model that is shown its own target in training learns to copy it, and then fails on new rows.

    Args:
        sources: The source of each row that is used as a query.
        targets: The target of each of those rows.
        language: The language code that decides how texts are split into words.

    Example:
        >>> from retrieval import Index
        >>> sources = ["Oil prices rose again", "Oil exports rose"]
        >>> targets = ["oil up", "exports up"]
        >>> retriever = Retriever(Index.build(sources), sources, targets)
        >>> found = retriever.neighbours(sources, k=1, skip=SelfFilter(sources, targets).gives_away)
        >>> [neighbours[0].row for neighbours in found]
        [1, 0]
    """

    def __init__(self, sources: Sequence[str], targets: Sequence[str], language: str = "en") -> None:
        self._language = language
        # A row is asked about once for each of its hits, and may have to be read from a file.
        self._row = lru_cache(1)(lambda row: (sources[row], word_set(targets[row], language)))

    def gives_away(self, row: int, other: Neighbour) -> bool:
        """Check whether a neighbour would reveal the target of a row.

        Args:
            row: The position of the row in `sources`.
            other: A neighbour that was found for that row.

        Returns:
            True if the two sources are the same. Also True if the targets are the same except for a few added words,
            and one source is nearly a copy of the other. Rows that only share a label or a formula give False.

        Example:
            >>> sources = ["oil rose by five percent", "oil rose by six percent", "oil had a good week"]
            >>> self_filter = SelfFilter(sources, ["up", "up", "up"])
            >>> [self_filter.gives_away(0, Neighbour(row, "up", 1, source)) for row, source in enumerate(sources)]
            [True, True, False]
        """
        source, target_words = self._row(row)
        if _end_words(source) == _end_words(other.source) and source_key(source) == source_key(other.source):
            return True
        other_target_words = word_set(other.target, self._language)
        if containment(target_words, other_target_words) < 1:
            return False
        if dice(target_words, other_target_words) < _MIN_SIMILARITY:
            return False
        source_words = word_set(source, self._language)
        other_source_words = word_set(other.source, self._language)
        if len(target_words) <= _MAX_LABEL_WORDS:
            return dice(source_words, other_source_words) >= _MIN_SIMILARITY
        # Containment also catches a news flash and the full story that grew from it.
        return containment(source_words, other_source_words) >= _MIN_CONTAINMENT


def _end_words(source: str) -> str:
    """Return the first and last words, which tell most texts apart without reading all of them."""
    first = source.split(None, _END_WORDS)[:_END_WORDS]
    last = source.rsplit(None, _END_WORDS)[-_END_WORDS:]
    return " ".join(first + last).lower()


@lru_cache(maxsize=2**15)
def source_key(source: str) -> int:
    """Return a hash that is the same for texts that differ only in case and spacing. Runs store it."""
    text = " ".join(source.lower().split()).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)
