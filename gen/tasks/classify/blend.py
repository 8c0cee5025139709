"""Blends three scores of each label: the model's, the n-gram model's, and the votes of similar rows."""

import numpy as np
from scipy.special import log_softmax, softmax

Blend = tuple[float, float, float]
MODEL_ALONE: Blend = (1, 0, 0)
_PRUNED_GAP = 8  # below the best label's log-probability, for a label that was not scored to its end
_L2_PENALTY = 1


def probabilities(scores: np.ndarray, blend: Blend | None) -> np.ndarray:
    """Return the probability of each label from one row's (3, labels) scores.

    >>> probabilities(np.array([[0, 0], [0, 1], [0, 0]]), (1, 2, 0)).round(2).tolist()
    [0.12, 0.88]
    """
    return np.asarray(softmax(scores[0] if blend is None else np.asarray(blend) @ _finite(scores)))


def fit_blend(scores: np.ndarray, gold: np.ndarray, prior: Blend) -> Blend:
    """Return the weights under which the gold labels are likeliest. That also calibrates the probabilities.

    Args:
        scores: (rows, 3, labels), of rows that the scorers were not trained on.
        gold: the index of each row's label.
        prior: the weights that a few rows should not move far from.
    """
    from scipy.optimize import minimize

    scores = _finite(scores)
    gold_scores = scores[np.arange(len(gold)), :, gold].sum(axis=0)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_probs = log_softmax(weights @ scores, axis=1)
        change = weights - prior
        loss = -log_probs[np.arange(len(gold)), gold].sum() + _L2_PENALTY / 2 * change @ change
        return loss, np.einsum("rl,rsl->s", np.exp(log_probs), scores) - gold_scores + _L2_PENALTY * change

    model, ngrams, votes = minimize(loss_and_gradient, prior, jac=True, bounds=[(0, None)] * 3).x.round(4).tolist()
    return model, ngrams, votes


def _finite(scores: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(scores), scores, scores.max(axis=-1, keepdims=True) - _PRUNED_GAP)
