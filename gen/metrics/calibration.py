"""What is fitted to dev rows: probabilities from log-odds, and the threshold that scores best."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from gen.metrics.base import Metric, Statistics

_EPSILON = 1e-6  # nearer than this to 0 or 1, a score is rounding
_MIN_SCALE = 0.01  # a model that has learned nothing must not be turned around
# Below these, what is fitted follows the few rows and not the data: the usual rule is ten events for a parameter.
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
    return len(kinds) >= _MIN_ROWS and min(sum(kinds), len(kinds) - sum(kinds)) >= _MIN_ROWS_PER_CLASS


def auc(scores: Sequence[float], labels: Sequence[bool]) -> float:
    """The area under the ROC curve: how often a positive row scores above a negative one.

    >>> auc([0.1, 0.3, 0.2, 0.4], [False, False, True, True])
    0.75
    """
    from scipy.stats import mannwhitneyu  # takes half a second

    positive, negative = np.compress(labels, scores), np.compress(np.logical_not(labels), scores)
    return float(mannwhitneyu(positive, negative).statistic / len(positive) / len(negative))


def platt_scaling(log_odds: Sequence[float], labels: Sequence[bool]) -> tuple[float, float]:
    """The scale and the bias (Platt, 1999). Labels are softened, so that a faultless dev set gives no certainties."""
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
    """The threshold with the best main score, and of equals the nearest to a half.

    A row has its statistics in `over` if its probability is above the threshold, and otherwise those in `under`.
    """
    edges, ahead = np.unique([0, *probabilities, 1]), np.argsort(probabilities).tolist()[::-1]
    sums, scores = Counter[Any](), dict[float, float]()
    for each in over:
        sums.update(each)
    for threshold in [*(edges[:-1] + edges[1:]) / 2, 1]:
        while ahead and probabilities[ahead[-1]] <= threshold:
            sums.subtract(over[row := ahead.pop()])
            sums.update(under[row])
        scores[threshold] = round(metric.scores(sums, len(over))[metric.main], 7)
    return float(f"{max(scores, key=lambda each: (scores[each], -abs(each - 0.5))):.12g}")


def is_clear_gain(gains: Sequence[float]) -> bool:
    """Return whether the mean of the rows' gains is more than two standard errors above 0.

    >>> is_clear_gain([1, 1, 1, -1] + [0] * 96), is_clear_gain([1] * 12 + [-1] + [0] * 87)
    (False, True)
    """
    return bool(np.mean(gains) > 2 * np.std(gains) / np.sqrt(len(gains)))


def calibrated(score: float, scale: float | None, bias: float | None) -> float:
    """A score from 0 to 1 after Platt scaling, or as it is without."""
    if (scale or 1, bias or 0) == (1, 0):
        return score
    return float(expit((scale or 1) * to_log_odds(score) + (bias or 0)))


def calibration(scores: Sequence[float], are_right: Sequence[bool]) -> dict[str, float]:
    """The `scale` and `bias` under which a score is the share that is right, if there are enough to tell."""
    if not carries_tuning(are_right):
        return {}
    return dict(zip(("scale", "bias"), platt_scaling(list(map(to_log_odds, scores)), are_right), strict=True))


def precision_by_share(scored: Sequence[tuple[float, bool]], points: int = 20) -> list[tuple[float, float, float]]:
    """For thresholds that keep ever more: the threshold, the share that is kept, and the share of that which is right.

    >>> precision_by_share([(0.9, True), (0.5, True), (0.5, False), (0.2, False)], 2)
    [(0.5, 0.75, 0.6666666666666666), (0.2, 1.0, 0.5)]
    """
    if not scored:
        return []
    scores, are_right = np.transpose(scored)
    thresholds = np.sort(scores)[::-1][np.ceil(np.linspace(0, len(scores), points + 1)[1:]).astype(int) - 1]
    kept = ((float(each), scores >= each) for each in dict.fromkeys(thresholds))
    return [(threshold, float(each.mean()), float(are_right[each].mean())) for threshold, each in kept]


def to_log_odds(score: float) -> float:
    return float(logit(np.clip(score, _EPSILON, 1 - _EPSILON)))
