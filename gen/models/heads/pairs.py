"""The head that scores whether the two texts of a pair match."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from gen.models.heads.base import Head, HeadBatch, zero_linear
from gen.models.heads.config import HeadConfig

_PARTS = 3
_STANDARDISED_SCALE = 0.25  # Adam moves every weight equally far, which would be too far on states of deviation 1


class PairHead(Head):
    """Gives (rows): the log-odds of a match.

    It reads the state of the first token, of the tokens that both texts have, and of those that only one has.
    """

    fitting_rate = 1e-3

    def __init__(self, config: HeadConfig) -> None:
        super().__init__(config.encoder.hidden_size)
        self.output = zero_linear(_PARTS * config.encoder.hidden_size, 1)

    def forward(self, states: Tensor, batch: HeadBatch) -> Tensor:
        assert batch.token_type_ids is not None
        states = self.standardised(states)
        is_token = batch.attention_mask.bool()
        is_other_text = batch.token_type_ids[:, :, None] != batch.token_type_ids[:, None]
        is_equal = batch.input_ids[:, :, None] == batch.input_ids[:, None]
        is_shared = (is_equal & is_other_text & is_token[:, None]).any(dim=2)
        parts = [states[:, 0], _pooled(states, is_token & is_shared), _pooled(states, is_token & ~is_shared)]
        log_odds: Tensor = self.output(_STANDARDISED_SCALE * torch.cat(parts, dim=1))[:, 0]
        return log_odds

    def loss(self, states: Tensor, batch: HeadBatch, targets: Tensor, noise: float) -> Tensor:
        """Return the summed loss. A target is 1 for a match, and otherwise 0."""
        scores = self(states, batch)
        return binary_cross_entropy_with_logits(scores, targets * (1 - noise) + noise / 2, reduction="sum")


def _pooled(states: Tensor, is_counted: Tensor) -> Tensor:
    """Return the sum of the counted states over the root of their number. A mean would hide how many they are."""
    weights = is_counted[..., None].float()
    return (states * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1).sqrt()
