"""The head that scores a text's labels, with a vector for each."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize, one_hot

from gen.models.heads.base import Head, HeadBatch, mean_state
from gen.models.heads.config import HeadConfig
from gen.models.label_vectors import MARGIN, SCALE
from templates.ner.window_spans import UNTAUGHT


class LabelHead(Head):
    """Gives (rows, labels): the cosine of the mean of a text's states with each label's vector."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__(config.encoder.hidden_size)
        self.vectors = nn.Parameter(torch.zeros(len(config.labels), config.encoder.hidden_size))
        self.set_biases(torch.zeros(len(config.labels)) if config.multi_label else None)

    def set_biases(self, biases: Tensor | None) -> None:
        """Give the head a fixed bias for each label, with which a text may have several labels or none."""
        self.biases = None if biases is None else nn.Parameter(biases, requires_grad=False)

    def forward(self, states: Tensor, batch: HeadBatch) -> Tensor:
        return self._cosines(mean_state(states, batch.attention_mask))

    def loss(self, states: Tensor, batch: HeadBatch, targets: Tensor, noise: float) -> Tensor:
        """Return the summed loss. A target is the index of the label or, with biases, a 0 or 1 for each label.

        A row whose target is `UNTAUGHT` is a window of a long text, which goes on in the next row.
        """
        targets = targets.view(len(states), -1)
        is_last = targets[:, 0] != UNTAUGHT
        cosines = self._cosines(_mean_of_windows(states, batch.attention_mask, is_last))
        gold = targets.clamp(min=0)
        if self.biases is None:
            logits = SCALE * (cosines - MARGIN * one_hot(gold[:, 0], cosines.shape[1]))
            losses = cross_entropy(logits, gold[:, 0], reduction="none", label_smoothing=noise)
        else:
            wanted = gold * (1 - noise) + noise / 2
            logits = SCALE * cosines + self.biases
            losses = binary_cross_entropy_with_logits(logits, wanted.to(logits.dtype), reduction="none").sum(dim=1)
        return torch.sum(losses * is_last)

    def _cosines(self, embeddings: Tensor) -> Tensor:
        return normalize(embeddings - self.mean) @ normalize(self.vectors).T


def _mean_of_windows(states: Tensor, attention_mask: Tensor, is_last: Tensor) -> Tensor:
    """Return (rows, width): for each row, the mean state of all windows of its text."""
    texts = is_last.cumsum(dim=0) - is_last.long()
    weights = (texts[:, None] == texts) * attention_mask.sum(dim=1).to(states.dtype)
    return weights / weights.sum(dim=1, keepdim=True) @ mean_state(states, attention_mask)
