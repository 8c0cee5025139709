"""Fits calibration and thresholds to the dev rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from gen.metrics.base import Metric, Statistics

_EPSILON = 1e-6  # scores are clipped to this distance from 0 and 1
_MIN_SCALE = 0.01  # a negative scale would reverse the order of the scores
# With fewer rows, a fit would overfit. The usual rule is ten events for each parameter.
_MIN_ROWS = 50
_MIN_ROWS_PER_CLASS = 10


def tuning_needs(things: str, first_kind: str, second_kind: str) -> str:
    """Return a sentence that says how much dev data tuning needs.

    >>> tuning_needs("answers", "right", "wrong")
    'That needs 50 answers in dev: at least 10 right and 10 wrong.'
    """
    least = f"at least {_MIN_ROWS_PER_CLASS} {first_kind} and {_MIN_ROWS_PER_CLASS} {second_kind}"
    return f"That needs {_MIN_ROWS} {things} in dev: {least}."


def carries_tuning(kinds: Sequence[bool]) -> bool:
    """Return whether there are enough rows, and enough of both classes, to fit a calibration or a threshold."""
    return len(kinds) >= _MIN_ROWS and min(sum(kinds), len(kinds) - sum(kinds)) >= _MIN_ROWS_PER_CLASS


def auc(scores: Sequence[float], labels: Sequence[bool]) -> float:
    """Return the area under the ROC curve, which is how often a positive row scores above a negative one.

    >>> auc([0.1, 0.3, 0.2, 0.4], [False, False, True, True])
    0.75
    """
    from scipy.stats import mannwhitneyu  # takes half a second

    positive = np.compress(labels, scores)
    negative = np.compress(np.logical_not(labels), scores)
    return float(mannwhitneyu(positive, negative).statistic / len(positive) / len(negative))


def platt_scaling(log_odds: Sequence[float], labels: Sequence[bool]) -> tuple[float, float]:
    """Return the scale and the bias that calibrate the log-odds (Platt, 1999).

    The labels are smoothed, so that a dev set without errors does not lead to probabilities of 0 and 1.
    """
    from scipy.optimize import minimize

    positives = sum(labels)
    wanted = np.where(labels, (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))

    def loss(weights: np.ndarray) -> float:
        logits = weights[0] * np.asarray(log_odds) + weights[1]
        return float(-np.mean(wanted * log_expit(logits) + (1 - wanted) * log_expit(-logits)))

    scale, bias = minimize(loss, [1, 0], bounds=[(_MIN_SCALE, None), (None, None)]).x
    return float(scale), float(bias)


def best_threshold(
    metric: Metric[Any, Any], probabilities: Sequence[float], under: Sequence[Statistics], over: Sequence[Statistics]
) -> float:
    """Return the threshold with the best main score. Of equally good ones, it is the nearest to 0.5.

    A row has its statistics in `over` if its probability is above the threshold, and otherwise those in `under`.
    """
    edges = np.unique([0, *probabilities, 1])
    pending = np.argsort(probabilities).tolist()[::-1]
    sums = Counter[Any]()
    scores = dict[float, float]()
    for statistics in over:
        sums.update(statistics)
    for threshold in [*(edges[:-1] + edges[1:]) / 2, 1]:
        while pending and probabilities[pending[-1]] <= threshold:
            sums.subtract(over[row := pending.pop()])
            sums.update(under[row])
        scores[threshold] = round(metric.scores(sums, len(over))[metric.main], 7)
    best = max(scores, key=lambda threshold: (scores[threshold], -abs(threshold - 0.5)))
    return float(f"{best:.12g}")


def is_clear_gain(gains: Sequence[float]) -> bool:
    """Return whether the mean of the rows' gains is more than two standard errors above 0.

    >>> is_clear_gain([1, 1, 1, -1] + [0] * 96), is_clear_gain([1] * 12 + [-1] + [0] * 87)
    (False, True)
    """
    return bool(np.mean(gains) > 2 * np.std(gains) / np.sqrt(len(gains)))


def calibrated(score: float, scale: float | None, bias: float | None) -> float:
    """Return a score from 0 to 1 after Platt scaling, or unchanged if there is no scale and no bias."""
    if (scale or 1, bias or 0) == (1, 0):
        return score
    return float(expit((scale or 1) * to_log_odds(score) + (bias or 0)))


def calibration(scores: Sequence[float], are_right: Sequence[bool]) -> dict[str, float]:
    """Return the `scale` and `bias` that turn a score into the probability of being right.

    The result is empty if there are too few rows.
    """
    if not carries_tuning(are_right):
        return {}
    return dict(zip(("scale", "bias"), platt_scaling(list(map(to_log_odds, scores)), are_right), strict=True))


def precision_by_share(scored: Sequence[tuple[float, bool]], points: int = 20) -> list[tuple[float, float, float]]:
    """Return a precision curve: falling thresholds, each with the fraction that it keeps and their precision.

    >>> precision_by_share([(0.9, True), (0.5, True), (0.5, False), (0.2, False)], 2)
    [(0.5, 0.75, 0.6666666666666666), (0.2, 1.0, 0.5)]
    """
    if not scored:
        return []
    scores, are_right = np.transpose(scored)
    thresholds = np.sort(scores)[::-1][np.ceil(np.linspace(0, len(scores), points + 1)[1:]).astype(int) - 1]
    masks = ((float(threshold), scores >= threshold) for threshold in dict.fromkeys(thresholds))
    return [(threshold, float(is_kept.mean()), float(are_right[is_kept].mean())) for threshold, is_kept in masks]


def to_log_odds(score: float) -> float:
    return float(logit(np.clip(score, _EPSILON, 1 - _EPSILON)))
