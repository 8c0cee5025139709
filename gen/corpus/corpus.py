"""Searches the rows that may be retrieved, on the back end that the config names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any
from uuid import uuid4

from gen.config.schema import Retrieval
from gen.corpus.server import connect, server_errors
from gen.errors import GenError, writing
from gen.types import Retrieved
from gen.utils.cache import REMEDY, cache_root
from gen.utils.console import log, progress, share_of
from gen.utils.sequences import LazySequence
from retrieval import Hit, Index, Neighbour, Retriever, Scope, Searcher, SelfFilter
from retrieval.documents import Document, Documents
from retrieval.neighbours import Finder, Skip, source_key
from retrieval.reranking import Reranker, distinct
from retrieval.server.existing_index import ExistingIndex
from retrieval.server.own_index import ServerIndex

_QUERIES_AT_ONCE = 2048
QUERY_CHARACTERS = 100_000  # of a source; a model reads far fewer
_CACHED_SOURCES = 4096
_SELF_HITS = 5  # hits among which a text finds itself


@dataclass
class Corpus:
    """Holds the rows that may be retrieved. A server is contacted only when a row first needs neighbours."""

    settings: Retrieval
    language: str
    documents: Documents
    user_dictionary: dict[str, list[str]] = field(default_factory=dict)
    reranker: Reranker | None = None
    index: Index | None = None  # the embedded one, once it has been built or loaded
    sample_queries: Sequence[Document] = ()  # on which a large index measures its recall, if not on its own rows

    def neighbours(self, queries: Sequence[Document], k: int, skip: Skip | None = None) -> list[list[Retrieved]]:
        """Return the `k` best neighbours of each query, after any reranking."""
        candidates = self.candidates(queries, self.depth(k), skip)
        found = [self.best(query, hits, k, self.reranker) for query, hits in zip(queries, candidates, strict=True)]
        if k and (self.settings.same or self.settings.earlier) and (alone := found.count([])):
            rows = share_of(alone, len(found), "row[|s]", "[has|have]")
            log.warning(f"{rows} no neighbour within retrieval.same or .earlier.")
        return [list(map(self.labelled, neighbours)) for neighbours in found]

    def labelled(self, neighbour: Neighbour) -> Retrieved:
        """Return a neighbour with the label of its row, if it has one."""
        return Retrieved(*neighbour, None if isinstance(neighbour.row, str) else self.documents.label(neighbour.row))

    def holds(self, queries: Sequence[Document]) -> list[bool]:
        """Return for each query whether the corpus has a row with the same source."""
        if self.settings.index:
            keys = {source_key(other.source) for hits in self.candidates(queries, _SELF_HITS, None) for other in hits}
        else:
            keys = set(self.documents.source_keys)
        return [query.source_key() in keys for query in queries]

    def self_filter(self, queries: Sequence[Document]) -> Skip:
        """Return the self-filter for these queries. If the sources were not kept, it compares their index terms."""
        queries = LazySequence(range(len(queries)), lru_cache(1)(queries.__getitem__))  # a query may be in a file
        sources = LazySequence(queries, lambda query: query.source)
        targets = LazySequence(queries, lambda query: query.target)
        if self.documents.have_whole_sources:
            return SelfFilter(sources, targets, self.language).gives_away
        index = self.embedded_index()
        keys = self.documents.source_keys
        by_terms = SelfFilter(LazySequence(sources, lambda text: " ".join(index.analyze(text))), targets, self.language)
        return lambda query, other: (
            keys[int(other.row)] == queries[query].source_key()
            or by_terms.gives_away(query, other._replace(source=" ".join(index.terms(int(other.row)))))
        )

    def depth(self, k: int) -> int:
        """Return the number of candidates from which the best `k` are chosen."""
        return max(k, self.settings.candidates) if k and self.settings.chooses else k

    def candidates(self, queries: Sequence[Document], depth: int, skip: Skip | None) -> Iterator[list[Neighbour]]:
        """Yield the candidates of each query, in the order of their BM25 scores."""
        if not (depth and queries):
            yield from ([] for _ in queries)
            return
        finder = self._finder
        with progress("Retrieving" if len(queries) > _QUERIES_AT_ONCE else None, len(queries), "row") as bar:
            for start in range(0, len(queries), _QUERIES_AT_ONCE):
                batch = queries[start : start + _QUERIES_AT_ONCE]
                sources = [query.source[:QUERY_CHARACTERS] for query in batch]
                scopes = [Scope(query.group, query.time) for query in batch]
                with server_errors():
                    found = finder.neighbours(sources, depth, _counted_from(start, skip), scopes)
                yield from found
                bar.update(len(batch))

    def best(self, query: Document, candidates: list[Neighbour], k: int, reranker: Reranker | None) -> list[Neighbour]:
        """Choose a query's `k` neighbours from its candidates."""
        ranked = reranker.ranked(query.source[:QUERY_CHARACTERS], candidates) if reranker else candidates
        return distinct(ranked, k, self.language) if self.settings.keeps_distinct else ranked[:k]

    def embedded_index(self) -> Index:
        """Return the embedded index, and build it on first use."""
        if self.index is None:
            documents = self.documents
            options = index_options(self.settings)
            with writing(cache_root(), REMEDY):
                self.index = Index.build(
                    documents.sources, self.language, self.user_dictionary, documents.scopes, **options
                )
                queries = self.sample_queries
                sources = LazySequence(queries, lambda query: query.source[:QUERY_CHARACTERS])
                self.index.calibrate(sources, LazySequence(queries, lambda query: Scope(query.group, query.time)))
        return self.index

    def identity(self) -> list[Any]:
        """Return a cache key for the candidates. A user's index may change at any time, so its key is random."""
        settings = self.settings
        if settings.index:
            return [uuid4().hex]
        return [
            settings.backend,
            settings.exact,
            settings.postings,
            settings.analyzer,
            self.language,
            self.user_dictionary,
            self.documents.digest,
        ]

    @cached_property
    def _finder(self) -> Finder:
        settings = self.settings
        fields = self.settings.fields
        with server_errors():
            if settings.index:
                group = settings.same and (fields.same or settings.same)
                time = settings.earlier and (fields.earlier or settings.earlier)
                return ExistingIndex(connect(settings), settings.index, fields.source, fields.target, group, time)
            # A very long row is a hit for most queries, and each hit would otherwise get its own copy of the source.
            stored = self.documents.sources
            sources = LazySequence(range(len(stored)), lru_cache(_CACHED_SOURCES)(stored.__getitem__))
            return Retriever(self._searcher(), sources, self.documents.targets)

    def _searcher(self) -> Searcher:
        settings = self.settings
        if settings.backend == "embedded":
            return self.embedded_index()
        if not self.documents.have_whole_sources:
            return _ServerByTerms(self.embedded_index(), self.documents, settings)
        analysis = (self.language, self.user_dictionary, settings.analyzer)
        return ServerIndex(connect(settings), self.documents, *analysis, settings.index_prefix)


class _ServerByTerms:
    """Searches on a server for a run that kept only the terms of its sources. Queries are analysed the same way."""

    def __init__(self, index: Index, documents: Documents, settings: Retrieval) -> None:
        if settings.analyzer:
            raise GenError("retrieval.analyzer needs the sources, and this run has only their terms. Remove it.")
        terms = Documents.of(
            document._replace(source=" ".join(index.terms(row))) for row, document in enumerate(documents)
        )
        self._index = index
        self._server = ServerIndex(connect(settings), terms, analyzer="whitespace", prefix=settings.index_prefix)

    def search(self, queries: Sequence[str], k: int, scopes: Sequence[Scope] = ()) -> list[list[Hit]]:
        return self._server.search([" ".join(self._index.analyze(query)) for query in queries], k, scopes)


def index_options(settings: Retrieval, *, uses_cache: bool = True) -> dict[str, Any]:
    """Return the options of an `Index`. Its files go to the cache, because the temporary folder may be in memory."""
    return {"exact": settings.exact, "postings": settings.postings, "scratch": cache_root() if uses_cache else None}


def _counted_from(start: int, skip: Skip | None) -> Skip | None:
    """Adapt `skip` to a batch of queries that starts at the index `start`."""
    return (lambda query, other: skip(start + query, other)) if skip else None
