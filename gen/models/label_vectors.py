"""Scores labels by the cosine between a text's embedding and a vector for each label. This needs no torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

SCALE = 16  # turns cosines into logits
MARGIN = 0.1  # by which the right label's cosine must win in training (Wang et al., 2018: CosFace)
_WORD_WEIGHT = 0.25  # of a label's words, beside the mean of its texts
_L2_PENALTY = 20  # keeps a fitted vector near its start
_ITERATIONS = 30


class LabelVectors(NamedTuple):
    """A vector for each label, and the mean embedding.

    The mean is subtracted from every embedding. Without that, all embeddings of some encoders point the same way.
    """

    labels: Sequence[str]
    vectors: np.ndarray  # (labels, width)
    mean: np.ndarray  # (width)

    def directions(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the embeddings centred, and scaled to length 1."""
        return unit_length(embeddings - self.mean)

    def logits(self, embeddings: np.ndarray) -> np.ndarray:
        """Return (texts, labels)."""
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
            gold: the index of each row's label.

        Example:
            >>> start = LabelVectors(["a", "b"], np.ones((2, 2)), np.zeros(2))
            >>> start.fitted(np.eye(2), np.array([1, 0])).logits(np.eye(2)).argmax(axis=1).tolist()
            [1, 0]
        """
        from scipy.optimize import minimize

        rows = self.directions(embeddings).astype(np.float32)
        is_gold = np.eye(len(self.labels), dtype=np.float32)[gold]
        start = unit_length(unit_length(is_gold.T @ rows) + _WORD_WEIGHT * unit_length(self.vectors))

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            vectors = flat.reshape(start.shape).astype(np.float32)
            units = unit_length(vectors)
            log_probs = log_softmax(SCALE * (rows @ units.T - MARGIN * is_gold), axis=1)
            by_unit = SCALE * (np.exp(log_probs) - is_gold).T @ rows
            by_vector = (by_unit - units * (by_unit * units).sum(axis=1, keepdims=True)) / _lengths(vectors)
            loss = -(log_probs * is_gold).sum() + _L2_PENALTY / 2 * ((vectors - start) ** 2).sum()
            return float(loss), (by_vector + _L2_PENALTY * (vectors - start)).ravel().astype(float)

        found = minimize(
            loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}
        )
        return self._replace(vectors=unit_length(found.x.reshape(start.shape)).astype(np.float32))


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """Return each row scaled to length 1. A row of zeros stays as it is."""
    return np.asarray(vectors / _lengths(vectors))


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12))
