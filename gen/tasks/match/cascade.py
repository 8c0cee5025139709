"""The cascade: a cheap scorer settles the clear pairs, and the model judges a band of doubtful ones."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import expit

from gen.linkage.trained import TrainedScorer
from gen.metrics.measurements import Measurements
from gen.tasks.match.config import MatchSettings

_COST_OF_ALL = 4  # points of F1 that are worth as much as the model's time for every pair
_MOST_LOSS = 0.5  # points of F1 on dev
_EDGES = 100
UNTUNED_BAND = (0.05, 0.95)


class CheapStage(BaseModel):
    scorer: TrainedScorer | None = None


class Judgement(NamedTuple):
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
    """The band with the best F1 for its time, of those that lose next to nothing against the model alone.

    >>> choose_band([0.0, 0.2, 0.4, 0.6, 1.0], [0, 0, 1, 0, 1], [0, 0, 1, 0, 1], 0.5)
    (0.3, 0.8)
    """
    order = np.argsort(cheap, kind="stable")
    scores, said, true = (np.asarray(each)[order] for each in (cheap, by_model, gold))
    values = np.unique(scores)
    between = ((values[1:] + values[:-1]) / 2).round(6)
    lows, highs = (
        np.append(each[:: len(each) // _EDGES + 1], [threshold, end])
        for each, end in ((between[between < threshold], 0), (between[between > threshold], 1))
    )
    starts, ends = np.searchsorted(scores, lows)[:, None], np.searchsorted(scores, highs, side="right")

    def counted(in_band: np.ndarray, above: np.ndarray) -> np.ndarray:
        inside, outside = np.append(0, np.cumsum(in_band)), np.append(0, np.cumsum(above))
        return np.asarray(inside[ends] - inside[starts] + outside[-1] - outside[ends])

    f1 = 200 * counted(said & true, true) / (counted(said, np.ones(len(said))) + true.sum())  # (lows, highs)
    worth = np.where(f1 >= f1[-1, -1] - _MOST_LOSS, f1 - _COST_OF_ALL * (ends - starts) / len(scores), -np.inf)
    low, high = np.unravel_index(worth.argmax(), worth.shape)
    return float(lows[low]), float(highs[high])
