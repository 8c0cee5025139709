"""Lowers the scores of a text that is unlike the training rows.

Probabilities that add up to 1 cannot say that no label fits: with two labels, one always has 0.5 or more. Two other
signals can: how many of the text's n-grams are known, and how near its embedding is to the nearest label.
"""

from math import exp

import numpy as np

UsualRange = tuple[float, float]  # of a signal on new rows: a value that nearly all of them reach, and the median
_LOW_PERCENTILE = 2
_LEAST_SPREAD = 0.15
_ENOUGH_COVERAGE = 0.8  # a name or a number is new in many ordinary texts
_STEEPNESS = 2


def usual_range(values: np.ndarray) -> UsualRange:
    """Return the range of a signal, from its values on rows that were not trained on."""
    low, median = np.percentile(values, [_LOW_PERCENTILE, 50]).round(4).tolist()
    return low, median


def familiarity(
    coverage: float, usual_coverage: UsualRange | None, similarity: float, usual_similarity: UsualRange | None
) -> float:
    """Return the factor for a text's scores. It is 1 for an ordinary text, and falls towards 0 for a strange one.

    An embedding that is near a label makes up for unknown words. Known words do not make up for a distant embedding,
    because a large training set has most words.

    Args:
        coverage: the fraction of the text's n-grams that the n-gram model knows.
        usual_coverage: its usual range, if there is an n-gram model.
        similarity: the cosine of the text's embedding with the nearest label's vector or, with several labels, with
            the mean of the training rows.
        usual_similarity: its usual range, if that was measured.

    Example:
        >>> familiarity(0.9, (0.7, 0.9), 0.6, (0.4, 0.6)), round(familiarity(0.5, (0.7, 0.9), 0.2, (0.4, 0.6)), 2)
        (1.0, 0.02)
    """
    total = 0.0
    if usual_coverage:
        low, median = usual_coverage
        total += min(_distance(coverage, min(low, _ENOUGH_COVERAGE), median), 0)
    if usual_similarity:
        total += min(_distance(similarity, *usual_similarity), 1)
    return exp(_STEEPNESS * min(total, 0))


def _distance(value: float, low: float, median: float) -> float:
    """Return a value on the scale on which `low` is 0 and the median is about 1."""
    return (value - low) / max(median - low, _LEAST_SPREAD)
