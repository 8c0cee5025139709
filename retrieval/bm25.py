"""Lucene's BM25: the weight of each term in each document."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

K1 = 1.2
B = 0.75
_EXACT_LENGTHS = 24
_LENGTH_BITS = 4


def term_weights(counts: csr_array) -> csr_array:
    """(documents, terms) counts to weights. A query's score is the sum of its terms' weights, repeats included."""
    lengths = counts.sum(axis=1)
    documents = max(int(np.count_nonzero(lengths)), 1)  # Lucene does not count documents without terms
    mean_length = max(lengths.sum(), 1) / documents
    documents_with_term = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = np.log1p((documents - documents_with_term + 0.5) / (documents_with_term + 0.5))
    damping = K1 * (1 - B + B * stored_lengths(lengths) / mean_length)
    weights = idf[counts.indices] * counts.data / (counts.data + np.repeat(damping, np.diff(counts.indptr)))
    return csr_array((weights.astype(np.float32), counts.indices, counts.indptr), shape=counts.shape)


def stored_lengths(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Lengths as Lucene reads them back from one byte. Without this rounding a server ranks differently.

    >>> stored_lengths(np.array([7, 39, 41, 1000])).tolist()
    [7, 39, 40, 984]
    """
    excess = np.maximum(lengths - _EXACT_LENGTHS, 0)
    lost_bits = np.maximum(np.frexp(excess)[1] - _LENGTH_BITS, 0)
    stored: NDArray[np.int64] = lengths - excess + (excess >> lost_bits << lost_bits)
    return stored
