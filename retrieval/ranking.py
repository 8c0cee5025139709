"""Implements Lucene's BM25: the weight of each term in each document, and the best documents for many queries."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from retrieval.mapped import in_blocks
from retrieval.search import Hit

K1 = 1.2
B = 0.75
_EXACT_LENGTHS = 24
_LENGTH_BITS = 4


class Bm25:
    """Computes BM25 weights from a (documents, terms) matrix of counts.

    A document's score is the sum of its weights for the query's terms. A repeated term counts each time.
    """

    def __init__(self, counts: csr_array) -> None:
        self.documents_with_term = np.zeros(counts.shape[1], np.int64)
        lengths = np.zeros(counts.shape[0], np.int64)
        for start, block in in_blocks(counts):
            self.documents_with_term += np.bincount(block.indices, minlength=counts.shape[1])
            lengths[start : start + block.shape[0]] = block.sum(axis=1)
        documents = max(int(np.count_nonzero(lengths)), 1)  # Lucene does not count documents without terms
        mean_length = max(lengths.sum(), 1) / documents
        self._idf = np.log1p((documents - self.documents_with_term + 0.5) / (self.documents_with_term + 0.5))
        self._damping = K1 * (1 - B + B * stored_lengths(lengths) / mean_length)

    def weights(self, start: int, counts: csr_array) -> csr_array:
        """Return the weights for a block of counts whose first document has the index `start`."""
        damping = np.repeat(self._damping[start : start + counts.shape[0]], np.diff(counts.indptr))
        weights = self._idf[counts.indices] * counts.data / (counts.data + damping)
        return csr_array((weights.astype(np.float32), counts.indices, counts.indptr), shape=counts.shape)


def term_weights(counts: csr_array) -> csr_array:
    """Return the BM25 weights for a whole matrix of counts."""
    return Bm25(counts).weights(0, counts)


def stored_lengths(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Lengths as Lucene reads them back from one byte. Without this rounding a server ranks differently.

    >>> stored_lengths(np.array([7, 39, 41, 1000])).tolist()
    [7, 39, 40, 984]
    """
    excess = np.maximum(lengths - _EXACT_LENGTHS, 0)
    lost_bits = np.maximum(np.frexp(excess)[1] - _LENGTH_BITS, 0)
    stored: NDArray[np.int64] = lengths - excess + (excess >> lost_bits << lost_bits)
    return stored


_DENSE_TERMS = 128
_SCORES_PER_BATCH = 2**22
_SCORES_IN_CACHE = 2**19
_MIN_BATCH_SIZE = 64  # with fewer, the dense product waits for memory
_PAIRS_AT_ONCE = 4096
_MAX_THREADS = 8  # each holds a batch
_GROUPS = 256
_ABOVE_ZERO = 1e-30


class Ranker:
    """Multiplies query counts by document weights.

    The few commonest terms cause most of the work, so they go through a dense product and the rest through their
    posting lists, both in float32. The documents that may be among the best are then scored again in float64, term by
    term: equal documents tie, and a score does not depend on the other queries in its batch.
    """

    def __init__(self, weights: csr_array) -> None:
        postings = weights.T.tocsr()  # (terms, documents)
        by_frequency = np.argsort(-np.diff(postings.indptr), kind="stable")
        self._common = by_frequency[:_DENSE_TERMS]
        self._rare = by_frequency[_DENSE_TERMS:]
        self._dense = postings[self._common].toarray()
        self._postings = postings[self._rare]
        self._weights = weights
        self._frequency_ranks = np.argsort(by_frequency)

    def best(
        self, queries: csr_array, k: int, allowed: Callable[[slice], NDArray[np.bool_]] | None = None
    ) -> list[list[Hit]]:
        """Return the `k` best documents that score above zero, for each row of a (queries, terms) matrix of counts.

        `allowed` gives a (queries, documents) mask for a batch of the queries.
        """
        if queries.shape[0] == 1:
            return [self._best_of_one(queries, k, allowed(slice(1))[0] if allowed else None)]
        common, rare = (queries[:, terms].astype(np.float32) for terms in (self._common, self._rare))
        size = max(_SCORES_PER_BATCH // max(self._weights.shape[0], 1), _MIN_BATCH_SIZE)

        def best_of(batch: slice) -> list[list[Hit]]:
            scores = common[batch].toarray() @ self._dense  # (queries, documents)
            self._add_rare_terms(scores, rare[batch])
            return self._top(queries[batch], scores * allowed(batch) if allowed else scores, k)

        return on_all_cores(best_of, [slice(start, start + size) for start in range(0, queries.shape[0], size)])

    def _best_of_one(self, query: csr_array, k: int, allowed: NDArray[np.bool_] | None) -> list[Hit]:
        """Score one query term by term. Setting up the sparse matrices of a batch would take several times as long."""
        postings = self._postings
        scores = np.zeros(self._weights.shape[0])
        for rank, count in zip(self._frequency_ranks[query.indices], query.data.astype(np.float64), strict=True):
            if rank < _DENSE_TERMS:
                scores += count * self._dense[rank]
            else:
                span = slice(*postings.indptr[rank - _DENSE_TERMS :][:2])
                scores[postings.indices[span]] += count * postings.data[span]
        if allowed is not None:
            scores *= allowed
        rows = np.flatnonzero(scores >= max(_floors(scores[None], k)[0], _ABOVE_ZERO))
        best = rows[np.argsort(-scores[rows], kind="stable")[:k]]
        return list(map(Hit, best.tolist(), scores[best].tolist()))

    def _add_rare_terms(self, scores: NDArray[np.float32], queries: csr_array) -> None:
        # Lay each query's posting lists end to end and let the conversion to dense sum the repeats,
        # which is faster than a sparse product that merges them.
        size = max(_SCORES_IN_CACHE // max(scores.shape[1], 1), 1)
        for start in range(0, len(scores), size):
            part = scores[start : start + size]
            edges = queries.indptr[start : start + size + 1]
            terms = slice(edges[0], edges[-1])
            lists = self._postings[queries.indices[terms]]
            lists.data *= np.repeat(queries.data[terms], np.diff(lists.indptr))
            part += csr_array((lists.data, lists.indices, lists.indptr[edges - edges[0]]), shape=part.shape).toarray()

    def _top(self, queries: csr_array, rough: NDArray[np.float32], k: int) -> list[list[Hit]]:
        # Each term may have added a rounding error to the floor, and another to a score just below it.
        errors = 4 * np.finfo(np.float32).eps * np.diff(queries.indptr).astype(np.float32)
        floors = np.maximum(_floors(rough, k) * (1 - errors), _ABOVE_ZERO)
        query_numbers, rows = np.unravel_index(np.flatnonzero(rough >= floors[:, None]), rough.shape)
        scores = np.empty(len(rows))
        counts = queries.astype(np.float64)
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            pairs = slice(start, start + _PAIRS_AT_ONCE)
            scores[pairs] = counts[query_numbers[pairs]].multiply(self._weights[rows[pairs]]).sum(axis=1)
        order = np.lexsort((-scores, query_numbers))
        edges = np.searchsorted(query_numbers, np.arange(len(rough) + 1))
        kept = (order[first:end][:k] for first, end in pairwise(edges))
        return [list(map(Hit, rows[best].tolist(), scores[best].tolist())) for best in kept]


def on_all_cores(search: Callable[[slice], list[list[Hit]]], batches: Sequence[slice]) -> list[list[Hit]]:
    """Search the batches in parallel, one on each core. BLAS alone would parallelise only the dense product."""
    if len(batches) == 1:
        return search(batches[0])
    from joblib import cpu_count  # which follows a container's CPU quota

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as pool:
        return list(chain.from_iterable(pool.map(search, batches)))


def _floors(scores: NDArray[np.floating], k: int) -> NDArray[np.floating]:
    """Return for each query a score that at least `k` documents reach. This avoids sorting all scores."""
    groups = min(max(_GROUPS, 4 * k), scores.shape[1])
    if groups < k:
        return np.zeros(len(scores), np.float32)
    size = scores.shape[1] // groups
    maxima = scores[:, : size * groups].reshape(len(scores), size, groups).max(axis=1)
    return np.partition(maxima, -k)[:, -k]
