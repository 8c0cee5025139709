"""Searches a large index with BM25, in a time that does not grow with the documents.

Candidates come from a bounded number of postings of the query's rarest terms, and are then scored on all its terms.
So a score is exact, and only a document that shares none of the rarest terms can be missed.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from retrieval.postings import terms_within_budget, top_positions
from retrieval.ranking import on_all_cores
from retrieval.scopes import ScopeFilter
from retrieval.search import Hit, Scope

_MIN_CANDIDATES = 40
_MAX_CANDIDATES = 640  # unless more hits are wanted
_BUDGET_PER_CANDIDATE = 150  # postings. A larger budget also scores more candidates
_CANDIDATES_PER_HIT = 2
_POSTINGS_PER_CANDIDATE = 10
_POSTINGS_PER_BATCH = 2**21


class _Matches(NamedTuple):
    """The documents in the posting lists that a query has read, with their scores on those terms only."""

    rows: np.ndarray
    scores: np.ndarray


class BoundedRanker:
    """Finds the best documents for queries, and reads a bounded number of postings for each.

    Args:
        weights: The BM25 weights, in shape (documents, terms).
        postings: The transpose of `weights`.
    """

    def __init__(self, weights: csr_array, postings: csr_array) -> None:
        self.weights = weights
        self.postings = postings
        self._posting_sizes = np.diff(postings.indptr)

    def total_postings(self, queries: csr_array) -> np.ndarray:
        """Return, for each query, the number of postings of all its terms."""
        running_total = np.append(0, np.cumsum(self._posting_sizes[queries.indices], dtype=np.int64))
        return np.asarray(np.diff(running_total[queries.indptr]))

    def best(
        self, queries: csr_array, k: int, scopes: Sequence[Scope], within: ScopeFilter | None, postings: int
    ) -> list[list[Hit]]:
        """Return the `k` best documents for each query.

        If a query's scope has a tenth of the documents, the query reads ten times the postings. If it is cheaper to
        score every document of the scope, that is done instead.

        Args:
            queries: The term counts, in shape (queries, terms).
            k: The maximum number of hits for a query.
            scopes: The scope of each query. They are ignored if `within` is None.
            within: The scopes of the documents.
            postings: How many postings a query may read.
        """
        documents = self.weights.shape[0]
        candidate_count = max(
            _MIN_CANDIDATES, _CANDIDATES_PER_HIT * k, min(postings // _BUDGET_PER_CANDIDATE, _MAX_CANDIDATES)
        )
        allowed = [within.rows(scope) for scope in scopes] if within else []
        scope_sizes = np.array([max(len(rows), 1) for rows in allowed] or [documents] * queries.shape[0])
        postings = max(min(postings, self.weights.nnz), _POSTINGS_PER_CANDIDATE * candidate_count)
        budgets = postings * documents // scope_sizes
        scope_postings = scope_sizes * self.weights.nnz // documents
        scans_scope = (scope_postings < budgets) & bool(within)
        budgets[scans_scope] = 0

        def search(batch: slice) -> list[list[Hit]]:
            candidates = []
            for query, (rows, scores) in enumerate(self._look_up(queries[batch], budgets[batch]), start=batch.start):
                if within:
                    is_allowed = within.allowed(scopes[query : query + 1], rows)[0]
                    rows = rows[is_allowed]
                    scores = scores[is_allowed]
                chosen = allowed[query] if scans_scope[query] else rows[top_positions(scores, candidate_count)]
                candidates.append(np.sort(chosen))
            return self._rescore(queries[batch], candidates, k)

        read = np.where(scans_scope, scope_postings, np.minimum(budgets, self.total_postings(queries)))
        costs = np.cumsum(read + candidate_count * self.weights.nnz // documents)
        edges = [0, *np.flatnonzero(np.diff(costs // _POSTINGS_PER_BATCH)) + 1, len(costs)]
        return on_all_cores(search, [slice(int(start), int(end)) for start, end in pairwise(edges)])

    def _look_up(self, queries: csr_array, budgets: np.ndarray) -> list[_Matches]:
        """Return, for each query, the documents that have its rarest terms."""
        query_of_term = np.repeat(np.arange(len(budgets)), np.diff(queries.indptr))
        kept = terms_within_budget(query_of_term, self._posting_sizes[queries.indices], budgets, queries.data)
        coordinates = (query_of_term[kept].astype(np.int32), queries.indices[kept].astype(np.int32))
        rare_terms = csr_array((queries.data[kept].astype(np.float32), coordinates), shape=queries.shape)
        scores = rare_terms @ self.postings
        found = [_Matches(scores.indices[start:end], scores.data[start:end]) for start, end in pairwise(scores.indptr)]
        for query, (start, end) in enumerate(pairwise(queries.indptr)):
            if start < end and len(found[query].rows) < _MIN_CANDIDATES:
                unread = queries.indices[np.setdiff1d(np.arange(start, end), kept)]
                found[query] = self._add_next_term(found[query], unread, budgets[query])
        return found

    def _add_next_term(self, matches: _Matches, unread: np.ndarray, budget: int) -> _Matches:
        """Add the first documents of the rarest unread term, whose whole posting list is over the budget."""
        if not len(unread):
            return matches
        term = unread[self._posting_sizes[unread].argmin()]
        start, end = self.postings.indptr[term : term + 2]
        span = slice(start, min(end, start + budget))
        is_new = ~np.isin(self.postings.indices[span], matches.rows)
        rows = np.append(matches.rows, self.postings.indices[span][is_new])
        scores = np.append(matches.scores, self.postings.data[span][is_new])
        return _Matches(rows, scores)

    def _rescore(self, queries: csr_array, candidates: Sequence[np.ndarray], k: int) -> list[list[Hit]]:
        """Score each query's candidates on all of its terms, and return the `k` best."""
        weights = self.weights[np.concatenate(candidates)]
        edges = np.append(0, np.cumsum(list(map(len, candidates))))
        dense_query = np.zeros(queries.shape[1])  # reused, because it is as long as the vocabulary
        hits = []
        for query, rows in enumerate(candidates):
            terms = slice(queries.indptr[query], queries.indptr[query + 1])
            row_starts = weights.indptr[edges[query] : edges[query + 1] + 1]
            span = slice(row_starts[0], row_starts[-1])
            dense_query[queries.indices[terms]] = queries.data[terms]
            products = dense_query[weights.indices[span]] * weights.data[span]
            dense_query[queries.indices[terms]] = 0
            scores = np.bincount(np.repeat(np.arange(len(rows)), np.diff(row_starts)), products, len(rows))
            best = np.argsort(-scores, kind="stable")[: min(k, np.count_nonzero(scores))]
            hits.append(list(map(Hit, rows[best].tolist(), scores[best].tolist())))
        return hits
