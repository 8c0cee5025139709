"""The threshold on a probability that scores best."""

from collections.abc import Sequence

import numpy as np

Tallies = Sequence[tuple[float, float]]  # what each row earns, and out of how much

# Below these, what is fitted follows the few rows and not the data: the usual rule is ten events for a parameter.
_FEWEST_ROWS, _FEWEST_OF_A_KIND = 50, 10
NEEDS = f"for that, dev needs {_FEWEST_ROWS} rows, with {_FEWEST_OF_A_KIND} of each kind"


def carries_tuning(kinds: Sequence[bool]) -> bool:
    return len(kinds) >= _FEWEST_ROWS and min(sum(kinds), len(kinds) - sum(kinds)) >= _FEWEST_OF_A_KIND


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
