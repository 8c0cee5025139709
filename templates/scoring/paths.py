"""Handles paths through a prefix tree, and their scores as plain arrays. Nothing here imports torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Prefix = tuple[int, ...]  # the index of a source, and then the tokens that the decoder has read


def steps_of(paths: Sequence[Prefix]) -> tuple[list[Prefix], list[int]]:
    """Return every prefix of the paths, and the token that follows each.

    >>> steps_of([(0, 2, 7, 8)])
    ([(0, 2), (0, 2, 7)], [7, 8])
    """
    prefixes = [path[:end] for path in paths for end in range(2, len(path))]
    return prefixes, [token for path in paths for token in path[2:]]


def as_array(scores: Any) -> np.ndarray:
    """Return a tensor on any device, an array or a list as an array."""
    return np.asarray(scores.detach().cpu() if hasattr(scores, "detach") else scores)


def path_totals(log_probs: Any, lengths: np.ndarray) -> np.ndarray:
    """Return the sum of each path's log-probabilities, given the number that each path has.

    >>> path_totals([-1, -2, -4], np.array([2, 1])).tolist()
    [-3.0, -4.0]
    """
    return np.bincount(np.repeat(np.arange(len(lengths)), lengths), as_array(log_probs), len(lengths))
