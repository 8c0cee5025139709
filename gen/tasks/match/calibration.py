"""From the model's log-odds of yes to a probability (Platt, 1999)."""

from collections.abc import Sequence
from math import log

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from gen.tasks.match.config import Settings

_LEAST_SCALE = 0.01  # a model that has learned nothing must not be turned around


def probability(log_odds: float, settings: Settings) -> float:
    """Untuned, it only takes back what repeating one label added to its odds."""
    bias = log(settings.repeats(False) / settings.repeats(True)) if settings.bias is None else settings.bias
    return float(expit((settings.scale or 1) * log_odds + bias))


def separation(log_odds: Sequence[float], labels: Sequence[bool]) -> float:
    """How often a match scores above another pair (the area under the ROC curve). Guessing gives a half.

    >>> separation([0.1, 0.3, 0.2, 0.4], [False, False, True, True])
    0.75
    """
    odds, matches = np.asarray(log_odds), np.asarray(labels)
    others = np.sort(odds[~matches])
    below, up_to = (np.searchsorted(others, odds[matches], side) for side in ("left", "right"))
    return float(np.mean(below + up_to) / 2 / len(others))


def fit(log_odds: Sequence[float], labels: Sequence[bool]) -> tuple[float, float]:
    """The scale and the bias. The labels are softened, so that a dev set without a mistake gives no certainties."""
    matches = sum(labels)
    wanted = np.where(labels, (matches + 1) / (matches + 2), 1 / (len(labels) - matches + 2))

    def loss(weights: np.ndarray) -> float:
        logits = weights[0] * np.asarray(log_odds) + weights[1]
        return float(-np.mean(wanted * log_expit(logits) + (1 - wanted) * log_expit(-logits)))

    scale, bias = minimize(loss, [1, 0], bounds=[(_LEAST_SCALE, None), (None, None)]).x
    return float(scale), float(bias)
