"""Samples and folds in which every label has its share of the rows."""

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
