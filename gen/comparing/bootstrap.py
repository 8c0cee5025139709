"""How far a difference would move with other rows and other seeds."""

import numpy as np
from numpy.typing import NDArray

Tallies = NDArray[np.float64]  # (seeds, rows, 2): what each row earned, and out of how much

RESAMPLES = 2000


def scores(tallies: Tallies) -> NDArray[np.float64]:
    """(seeds,)"""
    return _percent(tallies.sum(axis=1))


def paired_interval(first: Tallies, other: Tallies) -> tuple[float, float]:
    """The middle 95% of `other` minus `first`, when both are scored on the same draw of rows and of seeds."""
    chance, (seeds, rows, _) = np.random.default_rng(0), first.shape
    differences = []
    for _ in range(RESAMPLES):
        times_drawn = np.bincount(chance.integers(rows, size=rows), minlength=rows).astype(float)
        by_seed = _percent(times_drawn @ other) - _percent(times_drawn @ first)
        differences.append(by_seed[chance.integers(seeds, size=seeds)].mean())
    low, high = np.percentile(differences, [2.5, 97.5])
    return float(low), float(high)


def _percent(sums: NDArray[np.float64]) -> NDArray[np.float64]:
    return 100 * sums[:, 0] / np.where(sums[:, 1], sums[:, 1], 1)
