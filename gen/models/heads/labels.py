"""The head that scores a text's labels, with a vector for each."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot

from gen.models.heads.base import Head, HeadBatch, mean_state
from gen.models.heads.config import HeadConfig
from gen.models.label_vectors import MARGIN, SCALE


class LabelHead(Head):
    """Gives (rows, labels): the cosine of the mean of a text's states with each label's vector."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__(config.encoder.hidden_size)
        self.vectors = nn.Parameter(torch.zeros(len(config.labels), config.encoder.hidden_size))

    def forward(self, states: Tensor, batch: HeadBatch) -> Tensor:
        return normalize(mean_state(states, batch.attention_mask) - self.mean) @ normalize(self.vectors).T

    def loss(self, states: Tensor, batch: HeadBatch, targets: Tensor, noise: float) -> Tensor:
        """A target is the index of the label."""
        scores = self(states, batch)
        logits = SCALE * (scores - MARGIN * one_hot(targets, scores.shape[1]))
        return cross_entropy(logits, targets, reduction="sum", label_smoothing=noise)
