"""Blocking: finds the few pairs that are worth scoring, in a time that is linear in the entries.

Each entry looks up its rarest terms, field by field, until a fixed number of postings is spent. So a term that very
many entries have is never looked up, and costs nothing. The best entries found are then ranked by all their terms.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from gen.linkage.columns import LONG_FIELD_LENGTH, MAX_COMPARED_LENGTH, WHOLE, Column, Terms
from gen.linkage.evidence import cosine
from retrieval.postings import terms_within_budget, top_positions

_POSTINGS_PER_ENTRY = 4000
_MIN_POSTINGS_PER_FIELD = 300
_CANDIDATES_PER_NEIGHBOUR = 4
_MIN_CANDIDATES_PER_NEIGHBOUR = 1.5
_MAX_COMPARISONS_PER_NEIGHBOUR = 16  # of fields. Many fields together rank well by their rare terms alone
_PAIRS_PER_BLOCK = 2**16


class _View(NamedTuple):
    """A field with one way of splitting its values into terms."""

    column: Column
    terms: Terms

    def weights(self, entries: np.ndarray) -> np.ndarray:
        """Return how much this field counts for each entry: more if the field names entries and the value is rare."""
        return np.sqrt(self.column.weight * self.column.rarity[self.column.of[entries]])

    def similarity(self, pairs: np.ndarray) -> np.ndarray:
        cosines = np.nan_to_num(cosine(self.terms, *self.column.of[pairs].T))
        return cosines * self.weights(pairs).prod(axis=1)


class _Vocabulary:
    """The terms that some entries have in a view. Each group has terms of its own, so no two groups share a posting."""

    def __init__(self, view: _View, among: np.ndarray, groups: np.ndarray, budget: int) -> None:
        self._view = view
        self._vectors = view.terms.vectors
        if not groups.any():  # then a term with more postings than the budget is never looked up
            sizes = view.terms.count(np.bincount(view.column.of[among], minlength=self._vectors.shape[0]))
            self._vectors = self._vectors[:, np.flatnonzero(sizes <= budget)]
        self._groups = groups
        _, keys, _ = self._terms_of(among)
        self._keys, self._posting_sizes = np.unique(keys, return_counts=True)

    def vectors(self, entries: np.ndarray, budget: int | None = None) -> csr_array:
        """Return the weights of each entry's known terms. With a budget of postings, only the rarest are kept."""
        rows, keys, weights = self._terms_of(entries)
        terms = np.searchsorted(self._keys, keys).astype(np.int32)
        kept = np.flatnonzero(terms < np.searchsorted(self._keys, keys, side="right"))
        if budget:
            kept = kept[terms_within_budget(rows[kept], self._posting_sizes[terms[kept]], budget)]
        return csr_array((weights[kept], (rows[kept], terms[kept])), (len(entries), len(self._keys) + 1))

    def _terms_of(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return three values for each term of each entry: the entry's position, the term's key and its weight."""
        vectors = self._vectors[self._view.column.of[entries]]
        rows = np.repeat(np.arange(len(entries), dtype=np.int32), np.diff(vectors.indptr))
        keys = (self._groups[entries].astype(np.int64) * vectors.shape[1])[rows] + vectors.indices
        return rows, keys, vectors.data * self._view.weights(entries)[rows]


class Blocker:
    """Finds the entries that are most similar to an entry, without comparing it with all.

    Args:
        columns: The column of each field, and that of the whole entry.
        among: The numbers of the entries that may be found.
        groups: The group of every entry. An entry finds only entries of its own group.
    """

    def __init__(self, columns: Mapping[str, Column], among: np.ndarray, groups: np.ndarray) -> None:
        self._among = among
        self._groups = groups
        self._views = [
            _View(column, column.words if column.mean_length > LONG_FIELD_LENGTH else column.letters)
            for column in columns.values()
        ]
        # Where each field is common, as a given name and a surname are, two words together are still rare.
        whole = columns[WHOLE]
        views = [*self._views, _View(whole, whole.terms(_words_and_bigrams))]
        self._budget = max(_POSTINGS_PER_ENTRY // len(views), _MIN_POSTINGS_PER_FIELD)
        self._vocabularies = [_Vocabulary(view, among, groups, self._budget) for view in views]
        self._postings = vstack([vocabulary.vectors(among).T.tocsr() for vocabulary in self._vocabularies], "csr")

        alphabetical_rank = np.argsort(np.argsort(whole.spelled, kind="stable"))
        self._sort_keys = groups.astype(np.int64) * len(alphabetical_rank) + alphabetical_rank[whole.of]
        self._sorted = among[np.argsort(self._sort_keys[among], kind="stable")]
        self._sorted_keys = self._sort_keys[self._sorted]

    def neighbours(self, entries: np.ndarray, k: int) -> np.ndarray:
        """Pair each of the entries with up to `k` similar ones. The result has shape (pairs, 2)."""
        affordable = _MAX_COMPARISONS_PER_NEIGHBOUR / len(self._views)
        oversampling = np.clip(affordable, _MIN_CANDIDATES_PER_NEIGHBOUR, _CANDIDATES_PER_NEIGHBOUR)
        by_terms = self._look_up(entries, int(oversampling * k) + 1)
        pairs = np.concatenate([by_terms, self._sorted_neighbourhood(entries)])
        pairs = distinct(pairs[(pairs[:, 0] != pairs[:, 1]) & np.equal(*self._groups[pairs].T)])
        blocks = np.array_split(pairs, len(pairs) // _PAIRS_PER_BLOCK + 1)
        scores = np.concatenate([sum(view.similarity(block) for view in self._views) for block in blocks])
        return pairs[(ranks(pairs[:, 0], scores) < k) & (scores > 0)]

    def _look_up(self, entries: np.ndarray, count: int) -> np.ndarray:
        """Pair each entry with the `count` entries that score best on its rarest terms."""
        rare_terms = hstack([vocabulary.vectors(entries, self._budget) for vocabulary in self._vocabularies], "csr")
        scores = rare_terms @ self._postings
        best = [start + top_positions(scores.data[start:end], count) for start, end in pairwise(scores.indptr)]
        others = self._among[scores.indices[np.concatenate(best)]]
        return np.column_stack([np.repeat(entries, list(map(len, best))), others])

    def _sorted_neighbourhood(self, entries: np.ndarray) -> np.ndarray:
        """Pair each entry with those next to it in alphabetical order. This works even if none of its terms is rare."""
        positions = np.searchsorted(self._sorted_keys, self._sort_keys[entries])[:, None] + [-1, 0, 1]
        rows, sides = np.nonzero((positions >= 0) & (positions < len(self._sorted)))
        return np.column_stack([entries[rows], self._sorted[positions[rows, sides]]])


def ranks(owners: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the rank of each score among the scores of the same owner. The best has rank 0.

    >>> ranks(np.array([7, 3, 7, 7]), np.array([0.1, 0.5, 0.9, 0.4])).tolist()
    [2, 0, 0, 1]
    """
    order = np.lexsort((-scores, owners))
    found = np.empty(len(owners), int)
    found[order] = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return found


def pair_keys(pairs: np.ndarray) -> np.ndarray:
    """Return one integer for each pair. The integers sort in the same order as the pairs."""
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def distinct(pairs: np.ndarray) -> np.ndarray:
    """Return the pairs in sorted order, without repeats."""
    return np.column_stack(np.divmod(np.unique(pair_keys(pairs)), 2**32))


def _words_and_bigrams(value: str) -> list[str]:
    words = value[:MAX_COMPARED_LENGTH].split()
    return [*words, *map(" ".join, pairwise(words))]
