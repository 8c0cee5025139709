"""Estimates the ROUGE-1 of a text without its true target. The estimate is a row's confidence, and ranks its beams.

A logistic regression gives each candidate word the probability that the true target has it, and a linear one gives the
target's length. Each dev row teaches the first with all its words, so far fewer rows are needed than for a model of
whole texts. Both only correct what the beams say by themselves: with all weights at zero, the estimate is about the
model's mean probability of a token.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit

from gen.tasks.seq2seq.features import LENGTH_FEATURES, WORD_FEATURES, Array, Word, WordTable

L2_PENALTY = 2.0
_LENGTH_L2_PENALTY = 20.0
_BEAM_LENGTH = LENGTH_FEATURES.index("length_of_beams")


class TargetEstimate(NamedTuple):
    """What a row's true target is expected to be: the probability that it has each word, and its number of words."""

    probabilities: Mapping[Word, float]
    length: float

    def quality(self, words: Sequence[Word]) -> float:
        """Return the expected ROUGE-1 F1 of a text with these words, from 0 to 1.

        >>> TargetEstimate({("oil", 0): 1, ("up", 0): 0.5}, 2).quality([("oil", 0), ("up", 0)])
        0.75
        """
        shared = min(sum(self.probabilities.get(word, 0) for word in words), self.length)
        return 2 * shared / (len(words) + self.length)


class QualityModel:
    """Estimates a row's true target from its word table.

    Args:
        weights: The weight of each feature, by name. A missing one is zero.
    """

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.weights = dict(weights)
        self._word_weights = np.array([weights.get(name, 0) for name in WORD_FEATURES])
        self._length_weights = np.array([weights.get(name, 0) for name in LENGTH_FEATURES])

    @classmethod
    def fit(cls, tables: Sequence[WordTable], targets: Sequence[Sequence[Word]]) -> Self:
        """Fit a model to the tables of some rows, and the words of their true targets."""
        labels = [
            word in target for table, target in zip(tables, map(set, targets), strict=True) for word in table.words
        ]
        word_weights = _logistic_weights(
            np.concatenate([table.features for table in tables]),
            np.concatenate([table.prior for table in tables]),
            np.array(labels, dtype=float),
        )
        lengths = np.stack([table.lengths for table in tables])
        missing_words = np.array(list(map(len, targets))) - lengths[:, _BEAM_LENGTH]
        products = lengths.T @ lengths + _LENGTH_L2_PENALTY * np.eye(len(LENGTH_FEATURES))
        length_weights = np.linalg.solve(products, lengths.T @ missing_words)
        weights = np.concatenate([word_weights, length_weights]).round(4).tolist()
        return cls(dict(zip(WORD_FEATURES + LENGTH_FEATURES, weights, strict=True)))

    def estimate(self, table: WordTable) -> TargetEstimate:
        """Return what the true target of a row is expected to be."""
        probabilities = expit(table.prior + table.features @ self._word_weights)
        length = float(table.lengths[_BEAM_LENGTH] + table.lengths @ self._length_weights)
        return TargetEstimate(dict(zip(table.words, probabilities.tolist(), strict=True)), max(length, 1))


def _logistic_weights(features: Array, offsets: Array, labels: Array) -> Array:
    """Fit an L2-penalised logistic regression whose log-odds are added to `offsets`. scikit-learn has no offsets."""
    from scipy.optimize import minimize

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        log_odds = offsets + features @ weights
        loss = ((1 - labels) * log_odds - log_expit(log_odds)).sum() + L2_PENALTY / 2 * weights @ weights
        return loss, features.T @ (expit(log_odds) - labels) + L2_PENALTY * weights

    def hessian(weights: Array) -> Array:
        probabilities = expit(offsets + features @ weights)
        weighted = features.T * (probabilities * (1 - probabilities))
        return np.asarray(weighted @ features + L2_PENALTY * np.eye(len(weights)))

    start = np.zeros(features.shape[1])
    return np.asarray(minimize(loss_and_gradient, start, jac=True, hess=hessian, method="trust-exact").x)
