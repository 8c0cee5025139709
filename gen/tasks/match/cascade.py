"""Implements the cascade: a cheap scorer settles the clear pairs, and the model judges a band of uncertain ones.

Inside the band, the two scores are combined with weights that are fitted on dev. A short training is spent mostly on
hard pairs, because those are what the model will get.
"""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, log_expit

from gen.linkage.trained import TrainedScorer
from gen.metrics.calibration import to_log_odds
from gen.metrics.measurements import Measurements
from gen.tasks.match.config import MatchSettings

WIDEST_BAND = (0.01, 0.99)  # outside it, the cheap scorer is wrong too seldom for the model to help
UNTUNED_BAND = (0.05, 0.95)
# The weights of the model's log-odds, of the cheap scorer's, and of the votes of similar pairs.
Blend = tuple[float, float, float]
UNTUNED_BLEND: Blend = (0.5, 0.5, 1)
_L2_PENALTY = 1


class CheapStage(BaseModel):
    """Holds the cascade's cheap scorer, if one was trained."""

    scorer: TrainedScorer | None = None


class Judgement(NamedTuple):
    """Holds the scores that the two stages gave to a pair."""

    cheap: float | None  # a probability
    log_odds: float | None  # the model's, if it was asked
    votes: float = 0  # the fraction of similar pairs that match, minus 0.5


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
        band = self._measured.band_low, self._measured.band_high
        low, high = WIDEST_BAND if band == (None, None) else (band[0] or 0, 1 if band[1] is None else band[1])
        return not min(low, self.threshold) <= cheap <= max(high, self.threshold)

    def by_scorer(self, judgement: Judgement) -> list[float]:
        """Return the three scores that a blend weighs, for a pair that the model has judged."""
        assert judgement.log_odds is not None
        by_model = judgement.log_odds + self._repeats_bias
        return [by_model, by_model if judgement.cheap is None else to_log_odds(judgement.cheap), judgement.votes]

    def log_odds(self, judgement: Judgement) -> float:
        """Return the log-odds of a pair that the model has judged, before calibration."""
        if self._measured.blend:
            return float(np.dot(self._measured.blend, self.by_scorer(judgement)))
        return judgement.log_odds or 0

    def probability(self, judgement: Judgement) -> float:
        """Return the probability of a match, for a pair that the model has judged."""
        bias = self._measured.bias
        if bias is None:
            bias = 0 if self._measured.blend else self._repeats_bias
        return float(expit((self._measured.scale or 1) * self.log_odds(judgement) + bias))

    def score(self, judgement: Judgement) -> float:
        """Return the probability from the stage that decides the pair."""
        if judgement.log_odds is None or self.settles(judgement.cheap):
            return judgement.cheap or 0
        return self.probability(judgement)

    @property
    def _repeats_bias(self) -> float:
        """The shift of the log-odds that corrects for repeating one label in training."""
        return log(self._settings.repeats(False) / self._settings.repeats(True))


def fit_pair_blend(by_scorer: np.ndarray, gold: Sequence[bool]) -> Blend:
    """Return the non-negative weights of the (pairs, 3) scores under which the gold labels are likeliest.

    >>> scores = np.array([[0, 2, 0], [0, -2, 0], [2, -2, 0], [-2, 2, 0]] * 20)
    >>> fit_pair_blend(scores, [True, False, False, True] * 20)[0]
    0.0
    """
    from scipy.optimize import minimize

    signs = np.where(gold, 1, -1)

    def loss(parameters: np.ndarray) -> float:
        weights = parameters[:-1]
        change = weights - UNTUNED_BLEND
        return float(-log_expit(signs * (by_scorer @ weights + parameters[-1])).sum() + _L2_PENALTY * change @ change)

    found = minimize(loss, [*UNTUNED_BLEND, 0], bounds=[(0, None)] * 3 + [(None, None)])
    model, cheap, votes, _ = found.x.round(4).tolist()
    return model, cheap, votes


def choose_band(cheap: Sequence[float], decisions: Sequence[bool], threshold: float) -> tuple[float, float]:
    """Return the band of cheap scores that holds every pair whose decision the model has changed.

    Each edge lies halfway to the next pair. No labels are used, because a band would overfit them.

    >>> choose_band([0.0, 0.2, 0.4, 0.6, 1.0], [False, False, True, False, True], 0.5)
    (0.3, 0.8)
    """
    scores = np.asarray(cheap)
    changed = scores[(scores > threshold) != np.asarray(decisions)]
    low = changed.min(initial=threshold)
    high = changed.max(initial=threshold)
    below = scores[scores < low].max(initial=0)
    above = scores[scores > high].min(initial=1)
    return round(float(low + below) / 2, 6), round(float(high + above) / 2, 6)
