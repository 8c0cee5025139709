"""The best documents for many queries at once."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from retrieval.search import Hit

_DENSE_TERMS = 192
_SCORES_PER_BATCH = 2**21
_GROUPS = 256
_ABOVE_ZERO = 1e-30


class Ranker:
    """Multiplies query counts by document weights.

    The few commonest terms cause most of the work, so they go through a dense product and the rest through their
    posting lists. Weights have float32's precision and are summed in float64, where the order of the sum leaves no
    trace: equal documents tie, and a score does not depend on the other queries in its batch.
    """

    def __init__(self, weights: csr_array) -> None:
        postings = weights.T.tocsr().astype(np.float64)  # (terms, documents)
        by_frequency = np.argsort(-np.diff(postings.indptr), kind="stable")
        self._common, self._rare = by_frequency[:_DENSE_TERMS], by_frequency[_DENSE_TERMS:]
        self._dense = postings[self._common].toarray()
        self._postings = postings[self._rare]
        self._documents: int = weights.shape[0]

    def best(self, queries: csr_array, k: int) -> Iterator[list[Hit]]:
        """For each row of (queries, terms) counts, the `k` best documents that score above zero."""
        common, rare = queries[:, self._common], queries[:, self._rare]
        size = max(_SCORES_PER_BATCH // max(self._documents, 1), 16)
        for start in range(0, queries.shape[0], size):
            batch = slice(start, start + size)
            scores = common[batch].toarray() @ self._dense  # (queries, documents)
            self._add_rare_terms(scores, rare[batch])
            yield from (_top(row, k) for row in scores)

    def _add_rare_terms(self, scores: NDArray[np.float64], queries: csr_array) -> None:
        # Lay each query's posting lists end to end and let the conversion to dense sum the repeats,
        # which is faster than a sparse product that merges them.
        lists = self._postings[queries.indices]
        lists.data *= np.repeat(queries.data, np.diff(lists.indptr))
        scores += csr_array((lists.data, lists.indices, lists.indptr[queries.indptr]), shape=scores.shape).toarray()


def _top(scores: NDArray[np.float64], k: int) -> list[Hit]:
    rows = np.flatnonzero(scores >= max(_floor(scores, k), _ABOVE_ZERO))
    rows = rows[np.argsort(-scores[rows], kind="stable")[:k]]
    return list(map(Hit, rows.tolist(), scores[rows].tolist()))


def _floor(scores: NDArray[np.float64], k: int) -> float:
    """A score that at least `k` documents reach, found without sorting them all."""
    groups = max(_GROUPS, k)
    if len(scores) < groups:
        return 0.0
    maxima = scores[: len(scores) // groups * groups].reshape(-1, groups).max(axis=0)
    return float(np.partition(maxima, -k)[-k])
