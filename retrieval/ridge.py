"""Fits the ridge regressions with which the reranker and the gate predict how useful a neighbour is."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

L2_PENALTY = 0.1  # matters only when there are few rows


def fit_ridge(blocks: Iterable[tuple[NDArray[np.float64], Sequence[float]]], width: int) -> NDArray[np.float64]:
    """Fit a ridge regression without an intercept, holding one block of rows in memory at a time.

    Args:
        blocks: Pairs of a feature matrix and the values to predict for its rows.
        width: The number of features.

    Returns:
        A weight for each feature. All are zero if there are no blocks.

    >>> fit_ridge([(np.array([[10.0], [20.0]]), [20, 40])], 1).round(2).tolist()
    [2.0]
    """
    products = L2_PENALTY * np.eye(width)
    moments = np.zeros(width)
    for features, values in blocks:
        products += features.T @ features
        moments += features.T @ values
    return np.linalg.solve(products, moments).astype(np.float64)
