"""Implements the cascade: a cheap scorer settles the clear pairs, and the model judges a band of uncertain ones."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from gen.linkage.trained import TrainedScorer
from gen.metrics.measurements import Measurements
from gen.tasks.match.config import MatchSettings

_FULL_BAND_PENALTY = 4  # the points of F1 that are worth as much as running the model on every pair
_MAX_F1_LOSS = 0.5  # in points on dev, against the model alone
_MAX_EDGES = 100  # about this many candidates are tried for each edge of the band
UNTUNED_BAND = (0.05, 0.95)


class CheapStage(BaseModel):
    """Holds the cascade's cheap scorer, if one was trained."""

    scorer: TrainedScorer | None = None


class Judgement(NamedTuple):
    """Holds the scores that the two stages gave to a pair."""

    cheap: float | None  # a probability
    log_odds: float | None  # the model's, if it was asked


class Decider:
    """Turns the scores of a pair into its probability, with a run's calibration, threshold and band."""

    def __init__(self, settings: MatchSettings, measured: Measurements) -> None:
        self._settings = settings
        self._measured = measured
        self.threshold = 0.5 if measured.threshold is None else measured.threshold

    def settles(self, cheap: float | None) -> bool:
        """Return whether the cheap score is outside the band that the model judges. The band holds the threshold."""
        if cheap is None or not self._settings.cascade:
            return False
        low = self._measured.band_low or 0
        high = 1 if self._measured.band_high is None else self._measured.band_high
        return not min(low, self.threshold) <= cheap <= max(high, self.threshold)

    def probability(self, log_odds: float) -> float:
        """Return the model's probability of a match. Without calibration, only the repeating of one label is undone."""
        bias = self._measured.bias
        if bias is None:
            bias = log(self._settings.repeats(False) / self._settings.repeats(True))
        return float(expit((self._measured.scale or 1) * log_odds + bias))

    def score(self, judgement: Judgement) -> float:
        """Return the probability from the stage that decides the pair."""
        if judgement.log_odds is None or self.settles(judgement.cheap):
            return judgement.cheap or 0
        return self.probability(judgement.log_odds)


def choose_band(
    cheap: Sequence[float], by_model: Sequence[bool], gold: Sequence[bool], threshold: float
) -> tuple[float, float]:
    """Return the low and high edge of the band of cheap scores in which the model judges.

    Only bands whose F1 is almost that of the model alone are considered. Of those, the one with the best F1 after a
    penalty for the model's time is chosen.

    >>> choose_band([0.0, 0.2, 0.4, 0.6, 1.0], [0, 0, 1, 0, 1], [0, 0, 1, 0, 1], 0.5)
    (0.3, 0.8)
    """
    order = np.argsort(cheap, kind="stable")
    scores = np.asarray(cheap)[order]
    predicted = np.asarray(by_model)[order]
    is_match = np.asarray(gold)[order]
    values = np.unique(scores)
    midpoints = ((values[1:] + values[:-1]) / 2).round(6)

    def candidate_edges(points: np.ndarray, outermost: int) -> np.ndarray:
        return np.append(points[:: len(points) // _MAX_EDGES + 1], [threshold, outermost])

    lows = candidate_edges(midpoints[midpoints < threshold], 0)
    highs = candidate_edges(midpoints[midpoints > threshold], 1)
    starts = np.searchsorted(scores, lows)[:, None]
    ends = np.searchsorted(scores, highs, side="right")

    def counted(in_band: np.ndarray, above: np.ndarray) -> np.ndarray:
        """Sum `in_band` over the pairs inside each band and `above` over those above it. The shape is (lows, highs)."""
        inside = np.append(0, np.cumsum(in_band))
        outside = np.append(0, np.cumsum(above))
        return np.asarray(inside[ends] - inside[starts] + outside[-1] - outside[ends])

    true_positives = counted(predicted & is_match, is_match)
    predicted_positives = counted(predicted, np.ones(len(predicted)))
    f1 = 200 * true_positives / (predicted_positives + is_match.sum())
    model_f1 = f1[-1, -1]  # the band from 0 to 1 sends every pair to the model
    penalty = _FULL_BAND_PENALTY * (ends - starts) / len(scores)
    utility = np.where(f1 >= model_f1 - _MAX_F1_LOSS, f1 - penalty, -np.inf)
    low, high = np.unravel_index(utility.argmax(), utility.shape)
    return float(lows[low]), float(highs[high])
