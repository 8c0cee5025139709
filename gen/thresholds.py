"""The threshold on a probability that scores best."""

from collections.abc import Sequence

import numpy as np

Tallies = Sequence[tuple[float, float]]  # what each row earns, and out of how much


def best_threshold(probabilities: Sequence[float], under: Tallies, over: Tallies) -> float:
    """A row earns its tally in `over` if its probability is above the threshold. Of equals, the nearest to a half wins.

    >>> best_threshold([0.1, 0.2, 0.4], under=[(1, 1), (1, 1), (0, 1)], over=[(0, 1), (0, 1), (1, 1)])
    0.3
    """
    order = np.argsort(probabilities)
    ranked = np.asarray(probabilities)[order]
    edges = np.unique([0, *ranked, 1])
    thresholds = np.append((edges[:-1] + edges[1:]) / 2, 1)
    changes = np.cumsum([(0, 0), *np.subtract(under, over)[order]], axis=0)
    earned, possible = (np.sum(over, axis=0) + changes[np.searchsorted(ranked, thresholds, side="right")]).T
    scores = (earned / np.where(possible, possible, 1)).round(9)
    return float(f"{min(thresholds[scores == scores.max()], key=lambda each: abs(each - 0.5)):.12g}")
