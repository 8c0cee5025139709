"""Counts the terms of texts by their hashes, as scikit-learn's `HashingVectorizer` does.

Prediction uses this and not scikit-learn, which takes longer to import than all the rest of a start.
"""

from array import array
from collections.abc import Iterable, Iterator

import mmh3
import numpy as np
from scipy.sparse import csr_matrix


def hashed_counts(rows: Iterable[Iterable[str]], buckets: int) -> csr_matrix:
    """Return (rows, buckets): how often each row has a term with each hash.

    >>> hashed_counts([["a", "b", "a"], []], 4).toarray().tolist()
    [[0.0, 1.0, 2.0, 0.0], [0.0, 0.0, 0.0, 0.0]]
    """
    hashes = array("i")
    ends = [0]
    for terms in rows:
        hashes.extend(map(mmh3.hash, map(str.encode, terms)))
        ends.append(len(hashes))
    columns = np.abs(np.array(hashes, np.int64)) % buckets
    counts = csr_matrix((np.ones(len(columns)), columns, ends), (len(ends) - 1, buckets))
    counts.sum_duplicates()
    return counts


def character_ngrams(text: str, shortest: int, longest: int) -> Iterator[str]:
    """Yield the n-grams of each word, with a space on either side of it. A short word is yielded whole only once.

    >>> list(character_ngrams("a", 2, 5))
    [' a', 'a ', ' a ']
    """
    for word in text.split():
        padded = f" {word} "
        for size in range(min(shortest, len(padded)), min(longest, len(padded)) + 1):
            for start in range(len(padded) - size + 1):
                yield padded[start : start + size]
