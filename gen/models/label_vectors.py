"""Scores labels by the cosine between a text's embedding and a vector for each label. This needs no torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, log_softmax

SCALE = 16  # turns cosines into logits
MARGIN = 0.1  # by which the right label's cosine must win in training (Wang et al., 2018: CosFace)
_WORD_WEIGHT = 0.25  # of a label's words, beside the mean of its texts
_L2_PENALTY = 20  # keeps a fitted vector near its start
_ITERATIONS = 30
_MULTI_LABEL_ITERATIONS = 80
_FIRST_BIAS = -3
_BIAS_PENALTY = 0.1


class LabelVectors(NamedTuple):
    """A vector for each label, and the mean embedding.

    The mean is subtracted from every embedding. Without that, all embeddings of some encoders point the same way.
    """

    labels: Sequence[str]
    vectors: np.ndarray  # (labels, width)
    mean: np.ndarray  # (width)
    biases: np.ndarray | None = None  # (labels), which training adds to the logits if a text may have several labels

    def directions(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the embeddings centred, and scaled to length 1."""
        return unit_length(embeddings - self.mean)

    def logits(self, embeddings: np.ndarray) -> np.ndarray:
        """Return (texts, labels), without the biases."""
        return np.asarray(SCALE * self.directions(embeddings) @ unit_length(self.vectors).T)

    def for_labels(self, labels: Sequence[str], word_embeddings: np.ndarray) -> "LabelVectors":
        """Return the vectors of other labels. A new label gets the embedding of its words."""
        known = dict(zip(self.labels, self.vectors, strict=True))
        from_words = zip(labels, self.directions(word_embeddings), strict=True)
        return LabelVectors(labels, np.stack([known.get(label, vector) for label, vector in from_words]), self.mean)

    def fitted(self, embeddings: np.ndarray, gold: np.ndarray) -> "LabelVectors":
        """Return these vectors fitted to some rows, with the loss that fine-tuning goes on with.

        Args:
            embeddings: (rows, width), from the frozen encoder.
            gold: the index of each row's label. With `biases` it is (rows, labels), and says which labels a row has.

        Example:
            >>> start = LabelVectors(["a", "b"], np.ones((2, 2)), np.zeros(2))
            >>> start.fitted(np.eye(2), np.array([1, 0])).logits(np.eye(2)).argmax(axis=1).tolist()
            [1, 0]
        """
        from scipy.optimize import minimize

        is_multi_label = self.biases is not None
        rows = self.directions(embeddings).astype(np.float32)
        is_gold = gold.astype(np.float32) if is_multi_label else np.eye(len(self.labels), dtype=np.float32)[gold]
        start = unit_length(unit_length(is_gold.T @ rows) + _WORD_WEIGHT * unit_length(self.vectors))

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            vectors = flat[: start.size].reshape(start.shape).astype(np.float32)
            bias_changes = flat[start.size :]  # in units of a cosine, so that they move as fast as the vectors
            units = unit_length(vectors)
            if is_multi_label:
                loss, errors = _logistic_loss(SCALE * (rows @ units.T + bias_changes) + _FIRST_BIAS, is_gold)
            else:
                loss, errors = _softmax_loss(SCALE * (rows @ units.T - MARGIN * is_gold), is_gold)
            by_unit = SCALE * errors.T @ rows
            by_vector = (by_unit - units * (by_unit * units).sum(axis=1, keepdims=True)) / _lengths(vectors)
            by_bias = SCALE * errors.sum(axis=0)[: len(bias_changes)] + _BIAS_PENALTY * bias_changes
            loss += _L2_PENALTY / 2 * ((vectors - start) ** 2).sum() + _BIAS_PENALTY / 2 * (bias_changes**2).sum()
            return float(loss), np.append(by_vector + _L2_PENALTY * (vectors - start), by_bias).astype(float)

        first = np.append(start, np.zeros(len(self.labels) if is_multi_label else 0))
        options = {"maxiter": _MULTI_LABEL_ITERATIONS if is_multi_label else _ITERATIONS}
        found = minimize(loss_and_gradient, first, jac=True, method="L-BFGS-B", options=options).x
        vectors = unit_length(found[: start.size].reshape(start.shape)).astype(np.float32)
        return self._replace(
            vectors=vectors, biases=SCALE * found[start.size :] + _FIRST_BIAS if is_multi_label else None
        )


def _softmax_loss(logits: np.ndarray, is_gold: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the summed loss of choosing one label for each row, and its gradient."""
    log_probs = log_softmax(logits, axis=1)
    return -(log_probs * is_gold).sum(), np.exp(log_probs) - is_gold


def _logistic_loss(logits: np.ndarray, is_gold: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the summed loss of deciding each label by itself, and its gradient."""
    return ((1 - is_gold) * logits - log_expit(logits)).sum(), (expit(logits) - is_gold).astype(np.float32)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """Return each row scaled to length 1. A row of zeros stays as it is."""
    return np.asarray(vectors / _lengths(vectors))


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12))
