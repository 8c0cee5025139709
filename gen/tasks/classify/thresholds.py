"""Turns the scorers' scores into a probability and a threshold for each label, when a text may have several."""

import numpy as np
from scipy.special import expit, log_expit

DEFAULT_THRESHOLD = 0.5
_SHARED_PENALTY = 1
_OWN_PENALTIES = (100, 1, 0.3)  # on a label's own change to the weights of the model and the n-grams, and to the bias
_PSEUDO_ROWS = 0.1  # of each label's positive and negative rows that count as wrong, so that no probability is 0 or 1
_MOST_PREDICTED = 2  # times the gold rows of a label
_USUALLY_PREDICTED = 1.1
_LEAST_F1 = 0.1  # below this, the best threshold is chance
_DIGITS = 5


def fit_calibration(scores: np.ndarray, gold: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Fit each label's probability and threshold to rows that the scorers were not trained on.

    Args:
        scores: (rows, 2, labels): the scores of the model and of the n-gram model.
        gold: (rows, labels): whether each row has each label.
        prior: (labels, 3): the weights that a few rows should not move far from.

    Returns:
        (labels, 4): the weight of the model, the weight of the n-gram model, the bias and the threshold.
    """
    weights = _fitted_weights(scores, gold, prior).round(_DIGITS)
    thresholds = list(map(label_threshold, label_probabilities(scores, weights).T, gold.T))
    return np.column_stack([weights, thresholds]).round(_DIGITS)


def label_probabilities(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (rows, labels) from (rows, 2, labels) scores. The first three columns of `weights` are used."""
    return np.asarray(expit(_log_odds(scores, weights)))


def label_threshold(probabilities: np.ndarray, gold: np.ndarray) -> float:
    """Return the threshold of one label.

    The threshold with the best F1 follows the few rows that a rare label has. So the lower that F1 is, the more the
    result leans towards a steadier threshold: the one that gives the label to about as many rows as have it.

    >>> label_threshold(np.array([0.9, 0.8, 0.2, 0.1]), np.array([1, 1, 0, 0]))
    0.5
    """
    order = np.argsort(-probabilities, kind="stable")
    ranked = np.append(probabilities[order], 0)
    predicted = np.arange(1, len(gold) + 1)
    f1 = 2 * np.cumsum(gold[order]) / (predicted + gold.sum()) * (predicted <= _MOST_PREDICTED * gold.sum() + 1)
    best = f1.argmax()
    by_f1 = ranked[best : best + 2].mean() if f1[best] > _LEAST_F1 else DEFAULT_THRESHOLD
    by_count = ranked[min(int(_USUALLY_PREDICTED * probabilities.sum()), len(gold) - 1)]
    trust = max(f1[best], 0.5)
    return max(float(by_f1**trust * by_count ** (1 - trust)), 10**-_DIGITS)


def _log_odds(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("rsl,ls->rl", scores, weights[:, :2]) + weights[:, 2])


def _fitted_weights(scores: np.ndarray, gold: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Fit a logistic regression for each label. All share one change to the prior, so a rare label learns from all."""
    from scipy.optimize import minimize

    positives = gold.sum(axis=0)
    negatives = len(gold) - positives
    wanted = np.where(gold, 1 - _PSEUDO_ROWS / (positives + 2), _PSEUDO_ROWS / (negatives + 2))
    penalties = np.array([[_SHARED_PENALTY] * 3, *[_OWN_PENALTIES] * len(prior)])

    def weights_of(changes: np.ndarray) -> np.ndarray:
        return np.asarray(prior + changes[0] + changes[1:])

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        changes = flat.reshape(-1, 3)
        log_odds = _log_odds(scores, weights_of(changes))
        loss = ((1 - wanted) * log_odds - log_expit(log_odds)).sum() + (penalties * changes**2).sum() / 2
        errors = expit(log_odds) - wanted
        by_label = np.column_stack([np.einsum("rl,rsl->ls", errors, scores), errors.sum(axis=0)])
        return float(loss), (np.vstack([by_label.sum(axis=0), by_label]) + penalties * changes).ravel()

    found = minimize(loss_and_gradient, np.zeros(penalties.size), jac=True, method="L-BFGS-B", options={"maxiter": 200})
    return weights_of(found.x.reshape(-1, 3))
