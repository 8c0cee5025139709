"""Draws samples and folds in which every label is represented."""

from collections import Counter
from collections.abc import Sequence
from random import Random

import numpy as np


def balanced_sample(gold: Sequence[str], size: int) -> list[int]:
    """Return the indexes of up to `size` rows. Rows of the commonest labels are left out first.

    >>> ["aaaab"[index] for index in balanced_sample("aaaab", 2)]
    ['a', 'b']
    """
    return sorted(np.argsort(_ranks(gold), kind="stable")[:size].tolist())


def representative_sample(gold: Sequence[str], size: int, rows_per_label: int) -> list[int]:
    """Return the indexes of about `size` random rows, among which each label has `rows_per_label` rows if it can.

    >>> ["aaaab"[index] for index in representative_sample("aaaab", 2, 1)]
    ['a', 'b']
    """
    is_extra = np.array(_ranks(gold)) >= rows_per_label
    order = np.random.default_rng(0).permutation(len(gold))
    count = max(size, int((~is_extra).sum()))
    return sorted(order[np.argsort(is_extra[order], kind="stable")][:count].tolist())


def rarest_labels(label_lists: Sequence[Sequence[str]]) -> list[str]:
    """Return the rarest label of each row, or an empty text for a row that has none.

    >>> rarest_labels([["a", "b"], ["a"], []])
    ['b', 'a', '']
    """
    counts = Counter(label for labels in label_lists for label in labels)
    return [min(labels, key=counts.__getitem__, default="") for labels in label_lists]


def fold_numbers(texts: Sequence[str], gold: Sequence[str], folds: int) -> np.ndarray:
    """Return the fold of each row. Rows with the same text are in one fold."""
    by_text = dict[str, int]()
    return np.array([by_text.setdefault(text, rank % folds) for text, rank in zip(texts, _ranks(gold), strict=True)])


def _ranks(gold: Sequence[str]) -> list[int]:
    """Number the rows of each label from 0, in a fixed random order."""
    seen = Counter[str]()
    ranks = [0] * len(gold)
    for index in Random(0).sample(range(len(gold)), len(gold)):
        ranks[index] = seen[gold[index]]
        seen[gold[index]] += 1
    return ranks
