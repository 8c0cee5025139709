"""Estimates how much a difference between two scores would vary with other rows and other seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import dok_array

from gen.metrics.base import Metric, Statistics

RESAMPLES = 2000


class StatisticsTable:
    """Holds the statistics of each row of one run, and computes one score for any sample of the rows."""

    def __init__(self, metric: Metric[Any, Any], name: str, statistics: Sequence[Statistics]) -> None:
        self._metric = metric
        self._name = name
        self.statistics = statistics
        self._keys = {key: column for column, key in enumerate(dict.fromkeys(key for row in statistics for key in row))}
        table = dok_array((len(self._keys), len(statistics)))
        for row, row_statistics in enumerate(statistics):
            for key, value in row_statistics.items():
                table[self._keys[key], row] = value
        self._table = table.tocsr()

    def score(self, times: ArrayLike | None = None) -> float:
        """Return the score with each row counted as often as `times` says. By default each counts once."""
        weights = np.ones(len(self.statistics)) if times is None else np.asarray(times, dtype=float)
        sums = dict(zip(self._keys, (self._table @ weights).tolist(), strict=True))
        return float(self._metric.scores(sums, weights.sum())[self._name])

    def influences(self, other: "StatisticsTable") -> NDArray[np.float64]:
        """Return for each row the change in the score if it had the other run's prediction, times the row count.

        Where the score is a mean, that is the difference between the row's two scores.
        """
        rows = len(self.statistics)
        sums = dict(zip(self._keys, self._table.sum(axis=1).tolist(), strict=True))
        gains = []
        before = self.score()
        for own, theirs in zip(self.statistics, other.statistics, strict=True):
            changed = {key: sums.get(key, 0) - own.get(key, 0) + theirs.get(key, 0) for key in {*own, *theirs}}
            gains.append(self._metric.scores(sums | changed, rows)[self._name] - before)
        return np.array([round(rows * gain, 6) for gain in gains])


def paired_interval(first: Sequence[StatisticsTable], other: Sequence[StatisticsTable]) -> tuple[float, float]:
    """Return the 95% bootstrap interval of `other` minus `first`.

    Each has one table per seed. Both are scored on the same samples of rows and of seeds.
    """
    rng = np.random.default_rng(0)
    seeds = len(first)
    rows = len(first[0].statistics)
    differences = []
    for _ in range(RESAMPLES):
        times = np.bincount(rng.integers(rows, size=rows), minlength=rows)
        by_seed = np.array(
            [after.score(times) - before.score(times) for before, after in zip(first, other, strict=True)]
        )
        differences.append(by_seed[rng.integers(seeds, size=seeds)].mean())
    low, high = np.percentile(differences, [2.5, 97.5])
    return float(low), float(high)
