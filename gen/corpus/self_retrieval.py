"""Finds the neighbours of the training rows, without showing a row its own target."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, Self
from zlib import crc32

from gen.config.schema import Config
from gen.corpus.corpus import Corpus
from gen.corpus.user_dictionary import read_user_dictionary
from gen.errors import writing
from gen.types import Retrieved
from gen.utils.cache import REMEDY, cache_root, cached
from gen.utils.console import log, share_of
from gen.utils.sequences import LazySequence, open_arrow, write_arrow
from retrieval import Neighbour
from retrieval.documents import Document, Documents
from retrieval.neighbours import Skip, source_key
from retrieval.reranking import Reranker, RerankerExample

_CACHED_K = 5  # at least this many neighbours are found, so that the cache serves every smaller k
_RERANKER_ROWS = 2000  # far more than its eleven weights need
_Stored = list[tuple[int | str, str, float]]  # text is kept only where it came from a user's index


class TrainingRetrieval:
    """Finds neighbours for the `rows` of `data.train`. The rows at the indexes `held_out` are never neighbours."""

    def __init__(self, corpus: Corpus, rows: Documents, held_out: Collection[int] = ()) -> None:
        self._corpus = corpus
        self._settings = corpus.settings
        self._rows = rows
        self._positions = sorted(held_out)
        self._learned = LazySequence(
            [position for position in range(len(rows)) if position not in held_out], rows.__getitem__
        )
        self._held_out = list(map(rows.__getitem__, self._positions))
        # Rows are recognised by their content, because `retrieval.corpus` gives them other numbers.
        self._hidden = {source_key(row.source) for row in self._held_out}

    @classmethod
    def of(
        cls, config: Config, rows: Iterable[Document], corpus: Iterable[Document], held_out: Collection[int] = ()
    ) -> Self:
        """Build it from the documents of `data.train`, and those of `retrieval.corpus` if that is set."""
        with writing(cache_root(), REMEDY):
            training_rows = Documents.memory_mapped(rows, cache_root())
            searched = Documents.memory_mapped(corpus, cache_root()) if config.retrieval.corpus else training_rows
        dictionary = read_user_dictionary(config)
        return cls(
            Corpus(config.retrieval, config.language, searched, dictionary, sample_queries=training_rows),
            training_rows,
            held_out,
        )

    @cached_property
    def corpus(self) -> Corpus:
        """The corpus as new rows use it, with the mean of the two rerankers."""
        if self._rerankers:
            self._corpus.reranker = Reranker.mean(*self._rerankers)
        return self._corpus

    def fingerprint(self) -> list[Any]:
        """Return what a training depends on, apart from its own rows."""
        corpus = self._corpus
        return [corpus.user_dictionary, corpus.documents.digest] if self._settings.corpus else [corpus.user_dictionary]

    @cached_property
    def identity(self) -> list[Any]:
        """The cache key of the neighbours. It leaves out `k`, so that one search serves several values."""
        settings = self._settings
        if not settings.k:
            return []
        choice = [settings.rerank, settings.keeps_distinct, settings.chooses and settings.candidates]
        return [self._corpus.identity(), self._rows.digest, self._positions, choice, settings.same, settings.earlier]

    def learned_neighbours(self) -> Sequence[list[Retrieved]]:
        """Return the neighbours of the rows that are trained on."""
        k = self._settings.k
        count = len(self._learned)
        if not k:
            return LazySequence(range(count), lambda _: [])
        kept = min(max(k, _CACHED_K), self._settings.candidates) if self._settings.chooses else max(k, _CACHED_K)
        found = cached_neighbours([self.identity, kept], lambda: self._find(kept), self._corpus.documents.targets)
        if short := sum(len(neighbours) < k for neighbours in found):
            log.info(f"{share_of(short, count, 'training row[|s]', '[has|have]')} fewer neighbours than {k}.")
        return LazySequence(found, lambda neighbours: list(map(self._corpus.labelled, neighbours[:k])))

    def held_out_neighbours(self) -> list[list[Retrieved]]:
        """Return the neighbours of the held-out rows. Each gets one even if `k` is 0, for the baseline."""
        return self.corpus.neighbours(self._held_out, max(self._settings.k, 1), self._skip(self._held_out))

    def _find(self, k: int) -> Iterator[list[Neighbour]]:
        rows = self._learned
        corpus = self._corpus
        rerankers: Sequence[Reranker | None] = [*self._rerankers] or [None, None]
        for row, candidates in zip(rows, corpus.candidates(rows, corpus.depth(k), self._skip(rows)), strict=True):
            yield corpus.best(row, candidates, k, rerankers[1 - _half(row)])

    @cached_property
    def _rerankers(self) -> list[Reranker]:
        """A reranker from each half of the rows. A training row is ranked by the one that has not seen it."""
        return cached_rerankers(self.identity, self._learn) if self._settings.rerank and self._settings.k else []

    def _learn(self) -> list[Reranker]:
        rows = Random(0).sample(self._learned, min(len(self._learned), _RERANKER_ROWS))
        halves: list[list[RerankerExample]] = [[], []]
        candidates = self._corpus.candidates(rows, self._settings.candidates, self._skip(rows))
        for row, hits in zip(rows, candidates, strict=True):
            halves[_half(row)].append(RerankerExample(row.source, row.target, hits))
        return [Reranker.learn(half, self._corpus.language) for half in halves]

    def _skip(self, rows: Sequence[Document]) -> Skip:
        gives_away = self._corpus.self_filter(rows)
        return lambda row, other: self._is_hidden(other) or gives_away(row, other)

    def _is_hidden(self, neighbour: Neighbour) -> bool:
        """Return whether a neighbour has the source of a held-out row. Each row of the corpus is hashed only once."""
        if not self._hidden:
            return False
        if isinstance(neighbour.row, str):
            return source_key(neighbour.source) in self._hidden
        return self._corpus.documents.source_keys[neighbour.row] in self._hidden


def _half(row: Document) -> int:
    """Return 0 or 1: the half that a row belongs to. Rows with the same target are in the same half."""
    return crc32(row.target.lower().encode()) % 2


def cached_neighbours(
    depends_on: Any, find: Callable[[], Iterable[list[Neighbour]]], targets: Sequence[str]
) -> Sequence[list[Neighbour]]:
    """Return the neighbours from the cache, and call `find` if they are not there. Their sources are not kept."""

    def fill(folder: Path) -> None:
        stored = ([(row, text if isinstance(row, str) else "", score) for row, text, score, _ in one] for one in find())
        write_arrow(folder / "rows.arrow", _Stored, stored)

    def restore(stored: Any) -> list[Neighbour]:
        return [Neighbour(row, text if isinstance(row, str) else targets[row], score) for row, text, score in stored]

    folder, is_new = cached("neighbours", depends_on, fill)
    if not is_new:
        log.info(f"The training rows' neighbours are read from {folder}.")
    return LazySequence(open_arrow(folder / "rows.arrow", _Stored), restore)


def cached_rerankers(depends_on: Any, learn: Callable[[], Iterable[Reranker]]) -> list[Reranker]:
    """Return the rerankers from the cache, and call `learn` if they are not there."""

    def fill(folder: Path) -> None:
        for number, reranker in enumerate(learn()):
            reranker.save(folder / f"reranker-{number}.json")

    return list(map(Reranker.load, sorted(cached("rerankers", depends_on, fill).folder.glob("reranker-*.json"))))
