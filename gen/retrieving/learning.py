"""Neighbours for the training rows, which must not be handed their own answers."""

from collections.abc import Collection, Sequence
from functools import cached_property
from random import Random
from typing import Any, Self
from zlib import crc32

from gen.console import log
from gen.retrieving.cache import NeighbourCache
from gen.retrieving.corpus import Corpus
from gen.retrieving.user_dictionary import read_user_dictionary
from gen.tasks import AnyTask
from retrieval import Neighbour, SelfFilter
from retrieval.documents import Document, Documents
from retrieval.neighbours import Skip
from retrieval.reranking import Reranker, Solved
from retrieval.self_filter import source_key

_USUAL_K = 5  # so many are found at once, and serve every smaller k
_RERANKER_ROWS = 2000  # its eleven weights settle long before


class TrainingRetrieval:
    """`rows` are those of `data.train`, and `held_out` are positions among them."""

    def __init__(self, corpus: Corpus, rows: Sequence[Document], held_out: Collection[int] = ()) -> None:
        self._corpus, self._settings = corpus, corpus.settings
        self._learned = [row for position, row in enumerate(rows) if position not in held_out]
        self._held_out = [rows[position] for position in sorted(held_out)]
        # By content, because another corpus numbers them otherwise.
        self._hidden = {source_key(row.source) for row in self._held_out}

    @classmethod
    def of(cls, task: AnyTask, rows: Sequence[Any], held_out: Collection[int] = ()) -> Self:
        config, documents = task.config, list(map(task.document, rows))
        searched = Documents.of(map(task.document, task.read("corpus")) if config.retrieval.corpus else documents)
        corpus = Corpus(config.retrieval, config.language, searched, read_user_dictionary(config))
        return cls(corpus, documents, held_out)

    @cached_property
    def corpus(self) -> Corpus:
        """Ready for new rows."""
        if self._rerankers:
            self._corpus.reranker = Reranker.mean(*self._rerankers)
        return self._corpus

    def fingerprint(self) -> list[Any]:
        """What training depends on, beside its own rows."""
        return [self._corpus.user_dictionary, *[self._corpus.documents.digest] * bool(self._settings.corpus)]

    def learned_neighbours(self) -> list[list[Neighbour]]:
        """For the rows that are not held out."""
        k, rows, corpus = self._settings.k, self._learned, self._corpus
        if not k:
            return [[] for _ in rows]
        kept = min(max(k, _USUAL_K), self._settings.candidates) if self._settings.chooses else max(k, _USUAL_K)
        if (found := self._cache.read_neighbours(k, corpus.documents.targets)) is None:
            rerankers: Sequence[Reranker | None] = [*self._rerankers] or [None, None]
            candidates = corpus.candidates(rows, corpus.depth(kept), self._skip(rows))
            pairs = zip(rows, candidates, strict=True)
            found = [corpus.best(row, each, kept, rerankers[1 - _half(row)]) for row, each in pairs]
            self._cache.write_neighbours(kept, found)
        if short := sum(len(each) < k for each in found):
            log.info(f"{short:,} of the {len(rows):,} training rows have fewer than {k} neighbours.")
        return [each[:k] for each in found]

    def held_out_neighbours(self) -> list[list[Neighbour]]:
        """One even at k=0, for the baseline."""
        return self.corpus.neighbours(self._held_out, max(self._settings.k, 1), self._skip(self._held_out))

    @cached_property
    def _rerankers(self) -> list[Reranker]:
        """One from each half of the rows. A training row is ranked by the one that has not seen its target."""
        if not (self._settings.rerank and self._settings.k):
            return []
        if not (rerankers := self._cache.read_rerankers()):
            rows = Random(0).sample(self._learned, min(len(self._learned), _RERANKER_ROWS))
            halves: list[list[Solved]] = [[], []]
            candidates = self._corpus.candidates(rows, self._settings.candidates, self._skip(rows))
            for row, each in zip(rows, candidates, strict=True):
                halves[_half(row)].append(Solved(row.source, row.target, each))
            rerankers = [Reranker.learn(half, self._corpus.language) for half in halves]
            self._cache.write_rerankers(rerankers)
        return rerankers

    @cached_property
    def _cache(self) -> NeighbourCache:
        settings, rows = self._settings, [Documents.of(each).digest for each in (self._learned, self._held_out)]
        choice = [settings.rerank, settings.keeps_distinct, settings.chooses and settings.candidates]
        return NeighbourCache([self._corpus.identity(), rows, choice, settings.same, settings.earlier])

    def _skip(self, rows: Sequence[Document]) -> Skip:
        own = SelfFilter([row.source for row in rows], [row.target for row in rows], self._corpus.language)
        return lambda row, other: source_key(other.source) in self._hidden or own.gives_away(row, other)


def _half(row: Document) -> int:
    """Rows with the same target fall in the same one."""
    return crc32(row.target.lower().encode()) % 2
