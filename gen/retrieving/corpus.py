"""The rows that are retrieved from, on whichever back end the config names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gen.config.schema import Retrieval
from gen.console import log, progress
from gen.retrieving.server import address, connect, server_errors
from retrieval import Index, Neighbour, Retriever, Scope, Searcher
from retrieval.documents import Document, Documents
from retrieval.neighbours import Finder, Skip
from retrieval.reranking import Reranker, distinct
from retrieval.server.existing_index import ExistingIndex
from retrieval.server.own_index import ServerIndex

_QUERIES_AT_ONCE = 2048


@dataclass
class Corpus:
    """A server is first asked when a row needs neighbours."""

    settings: Retrieval
    language: str
    documents: Documents
    user_dictionary: dict[str, list[str]] = field(default_factory=dict)
    reranker: Reranker | None = None
    index: Index | None = None  # the embedded one, once it has been built or loaded

    def neighbours(self, queries: Sequence[Document], k: int, skip: Skip | None = None) -> list[list[Neighbour]]:
        candidates = self.candidates(queries, self.depth(k), skip)
        found = [self.best(query, each, k, self.reranker) for query, each in zip(queries, candidates, strict=True)]
        if k and (self.settings.same or self.settings.earlier) and (alone := found.count([])):
            log.warning(f"{alone:,} of {len(found):,} rows have no neighbour within retrieval.same or .earlier.")
        return found

    def depth(self, k: int) -> int:
        """How many candidates the best `k` are chosen from."""
        return max(k, self.settings.candidates) if k and self.settings.chooses else k

    def candidates(self, queries: Sequence[Document], depth: int, skip: Skip | None) -> Iterator[list[Neighbour]]:
        """In the order of BM25."""
        if not (depth and queries):
            yield from ([] for _ in queries)
            return
        finder = self._finder
        with progress("Retrieving" if len(queries) > _QUERIES_AT_ONCE else None, len(queries), "row") as bar:
            for start in range(0, len(queries), _QUERIES_AT_ONCE):
                batch = queries[start : start + _QUERIES_AT_ONCE]
                sources, scopes = [each.source for each in batch], [Scope(each.group, each.time) for each in batch]
                with server_errors():
                    found = finder.neighbours(sources, depth, _counted_from(start, skip), scopes)
                yield from found
                bar.update(len(batch))

    def best(self, query: Document, candidates: list[Neighbour], k: int, reranker: Reranker | None) -> list[Neighbour]:
        ranked = reranker.ranked(query.source, candidates) if reranker else candidates
        return distinct(ranked, k, self.language) if self.settings.keeps_distinct else ranked[:k]

    def embedded_index(self) -> Index:
        if self.index is None:
            self.index = Index.build(self.documents.sources, self.language, self.user_dictionary, self.documents.scopes)
        return self.index

    def identity(self) -> list[Any]:
        """All that the candidates of a query depend on. Of a user's index, only the size is known."""
        settings = self.settings
        if isinstance(finder := self._finder if settings.index else None, ExistingIndex):
            with server_errors():
                return [address(settings), settings.index, settings.fields.model_dump(), finder.size(), self.language]
        return [settings.backend, settings.analyzer, self.language, self.user_dictionary, self.documents.digest]

    @cached_property
    def _finder(self) -> Finder:
        settings, fields = self.settings, self.settings.fields
        with server_errors():
            if settings.index:
                group = settings.same and (fields.same or settings.same)
                time = settings.earlier and (fields.earlier or settings.earlier)
                return ExistingIndex(connect(settings), settings.index, fields.source, fields.target, group, time)
            return Retriever(self._searcher(), self.documents.sources, self.documents.targets)

    def _searcher(self) -> Searcher:
        settings = self.settings
        if settings.backend == "embedded":
            return self.embedded_index()
        analysis = (self.language, self.user_dictionary, settings.analyzer)
        return ServerIndex(connect(settings), self.documents, *analysis, settings.index_prefix)


def _counted_from(start: int, skip: Skip | None) -> Skip | None:
    return (lambda query, other: skip(start + query, other)) if skip else None
