"""The head that scores where the answer to a question starts and ends."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, nll_loss

from gen.copying.exact_match import ExactMatchFeatures
from gen.models.heads.base import Head, HeadBatch, mean_state, zero_linear
from gen.models.heads.config import HeadConfig
from gen.types import HeadInput

_HIDDEN = 128
_STANDARDISED_SCALE = 0.25  # Adam moves every weight equally far, which would be too far on states of deviation 1


class AnswerHead(Head):
    """Gives (rows, tokens, 2): the log-probability that the answer starts at a token, and that it ends there.

    The first token stands for "no answer". `edges` is the usual linear layer, so it can take a checkpoint's weights.
    """

    fitting_rate = 1e-3

    def __init__(self, config: HeadConfig) -> None:
        super().__init__(config.encoder.hidden_size)
        self.edges = zero_linear(config.encoder.hidden_size, 2)
        self.reader = QuestionReader(config) if config.reads_matches else None

    def forward(self, states: Tensor, batch: HeadBatch) -> Tensor:
        assert batch.token_type_ids is not None
        states = self.standardised(states)
        if self.reader:
            logits = self.edges(_STANDARDISED_SCALE * states) + self.reader(states, batch)
        else:
            logits = self.edges(states)
        is_first = torch.arange(states.shape[1], device=states.device) == 0
        is_option = batch.token_type_ids.bool() | is_first
        scores: Tensor = logits.masked_fill(~is_option[..., None], -torch.inf).log_softmax(dim=1)
        return scores

    def loss(self, states: Tensor, batch: HeadBatch, targets: Tensor, noise: float) -> Tensor:
        """A target is the positions of the answer's first and last token."""
        scores = self(states, batch)
        loss = nll_loss(scores, targets.view(-1, 2), reduction="sum")
        if noise:
            is_option = scores.isfinite()
            uniform = -(scores.where(is_option, 0).sum(dim=1) / is_option.sum(dim=1)).sum()
            loss = (1 - noise) * loss + noise * uniform
        return loss / 2

    def by_input(self, scores: np.ndarray, inputs: Sequence[HeadInput]) -> list[np.ndarray]:
        return [row[: len(given.ids)] for row, given in zip(scores, inputs, strict=True)]


class QuestionReader(nn.Module):
    """Scores each token from its state, the question's, and the nearby tokens that repeat the question.

    An encoder that has never answered questions needs far more rows to learn these by itself than most users have.
    """

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        width = config.encoder.hidden_size
        self.matches = ExactMatchFeatures(width, config.separator_id)
        self.token = nn.Linear(width, _HIDDEN)
        self.question = zero_linear(width, 2 * _HIDDEN)
        self.edges = zero_linear(_HIDDEN, 2)

    def forward(self, states: Tensor, batch: HeadBatch) -> Tensor:
        is_token = batch.attention_mask.bool()
        question = mean_state(states, is_token & (batch.token_type_ids == 0))
        gain, shift = self.question(_STANDARDISED_SCALE * question)[:, None].chunk(2, dim=2)
        hidden = self.token(self.matches(states, batch.input_ids, is_token))
        logits: Tensor = self.edges(gelu(hidden * (1 + gain) + shift))
        return logits
