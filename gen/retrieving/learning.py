"""Neighbours for the training rows, which must not be handed their own answers."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from random import Random
from typing import Any, Self
from zlib import crc32

from gen.cache import REMEDY, cache_root
from gen.console import log, share_of
from gen.errors import writing
from gen.reading.reader import Reader
from gen.retrieving.cache import cached_neighbours, cached_rerankers
from gen.retrieving.corpus import Corpus
from gen.retrieving.rows import Retrieved
from gen.retrieving.user_dictionary import read_user_dictionary
from gen.views import View
from retrieval import Neighbour
from retrieval.documents import Document, Documents
from retrieval.neighbours import Skip
from retrieval.reranking import Reranker, Solved
from retrieval.self_filter import source_key

_USUAL_K = 5  # so many are found at once, and serve every smaller k
_RERANKER_ROWS = 2000  # its eleven weights settle long before


class TrainingRetrieval:
    """`rows` are those of `data.train`, and `held_out` are positions among them."""

    def __init__(self, corpus: Corpus, rows: Documents, held_out: Collection[int] = ()) -> None:
        self._corpus, self._settings, self._rows, self._positions = corpus, corpus.settings, rows, sorted(held_out)
        self._learned = View([position for position in range(len(rows)) if position not in held_out], rows.at)
        self._held_out = list(map(rows.at, self._positions))
        # By content, because another corpus numbers them otherwise.
        self._hidden = {source_key(row.source) for row in self._held_out}

    @classmethod
    def of(cls, reader: Reader[Any], rows: Iterable[Any], held_out: Collection[int] = ()) -> Self:
        def on_disk(rows: Iterable[Any]) -> Documents:
            with writing(cache_root(), REMEDY):
                return Documents.spooled(map(reader.task.document, rows), cache_root())

        config, documents = reader.task.config, on_disk(rows)
        searched = on_disk(reader.split("corpus")) if config.retrieval.corpus else documents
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

    @cached_property
    def identity(self) -> list[Any]:
        """All that the neighbours depend on, but for their number."""
        settings = self._settings
        if not settings.k:
            return []
        choice = [settings.rerank, settings.keeps_distinct, settings.chooses and settings.candidates]
        return [self._corpus.identity(), self._rows.digest, self._positions, choice, settings.same, settings.earlier]

    def learned_neighbours(self) -> Sequence[list[Retrieved]]:
        """For the rows that are not held out."""
        k, count = self._settings.k, len(self._learned)
        if not k:
            return View(range(count), lambda _: [])
        kept = min(max(k, _USUAL_K), self._settings.candidates) if self._settings.chooses else max(k, _USUAL_K)
        found = cached_neighbours([self.identity, kept], lambda: self._find(kept), self._corpus.documents.targets)
        if short := sum(len(each) < k for each in found):
            log.info(f"{share_of(short, count, 'training row[|s]', '[has|have]')} fewer neighbours than {k}.")
        return View(found, lambda each: list(map(self._corpus.labelled, each[:k])))

    def held_out_neighbours(self) -> list[list[Retrieved]]:
        """One even at k=0, for the baseline."""
        return self.corpus.neighbours(self._held_out, max(self._settings.k, 1), self._skip(self._held_out))

    def _find(self, k: int) -> Iterator[list[Neighbour]]:
        rows, corpus = self._learned, self._corpus
        rerankers: Sequence[Reranker | None] = [*self._rerankers] or [None, None]
        for row, candidates in zip(rows, corpus.candidates(rows, corpus.depth(k), self._skip(rows)), strict=True):
            yield corpus.best(row, candidates, k, rerankers[1 - _half(row)])

    @cached_property
    def _rerankers(self) -> list[Reranker]:
        """One from each half of the rows. A training row is ranked by the one that has not seen its target."""
        return cached_rerankers(self.identity, self._learn) if self._settings.rerank and self._settings.k else []

    def _learn(self) -> list[Reranker]:
        rows = Random(0).sample(self._learned, min(len(self._learned), _RERANKER_ROWS))
        halves: list[list[Solved]] = [[], []]
        candidates = self._corpus.candidates(rows, self._settings.candidates, self._skip(rows))
        for row, each in zip(rows, candidates, strict=True):
            halves[_half(row)].append(Solved(row.source, row.target, each))
        return [Reranker.learn(half, self._corpus.language) for half in halves]

    def _skip(self, rows: Sequence[Document]) -> Skip:
        gives_away = self._corpus.self_filter(rows)
        return lambda row, other: source_key(other.source) in self._hidden or gives_away(row, other)


def _half(row: Document) -> int:
    """Rows with the same target fall in the same one."""
    return crc32(row.target.lower().encode()) % 2
