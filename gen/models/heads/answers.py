"""The head that scores where the answer to a question starts and ends."""

import torch
from torch import Tensor, nn

from gen.models.heads.base import Head, HeadBatch, zero_linear
from gen.models.heads.config import HeadConfig
from gen.models.heads.question_reader import QuestionReader

# Adam moves every weight equally far. These set how fast a part learns beside the others.
_STATE_SCALE = 0.25
_PENALTY_SCALE = 3
_IMPOSSIBLE = -1e4  # minus infinity would make the gradient NaN


class AnswerHead(Head):
    """Gives (rows, tokens, 2): the logit that the answer starts at a token, and that it ends there.

    A slice's logit is the sum of the two, and the slice of the first token stands for "no answer". `edges` is the usual
    linear layer, so it can take a checkpoint's weights.
    """

    fitting_rate = 2e-3
    fitting_epochs = 10
    most_fitting_steps = 700

    def __init__(self, config: HeadConfig) -> None:
        super().__init__(config.encoder.hidden_size)
        self.edges = zero_linear(config.encoder.hidden_size, 2)
        self.length_penalty = nn.Parameter(torch.zeros(1))
        self.reader = QuestionReader(config) if config.reads_matches else None

    def forward(self, states: Tensor, batch: HeadBatch) -> Tensor:
        assert batch.token_type_ids is not None
        states = self.standardised(states)
        logits = self.edges(_STATE_SCALE * states) + self.reader(states, batch) if self.reader else self.edges(states)
        positions = torch.arange(states.shape[1], device=states.device)
        # Added to the start and taken from the end, this is a penalty for each token of a slice.
        penalty = _PENALTY_SCALE * self.length_penalty * positions
        logits = logits + torch.stack([penalty, -penalty], dim=1)
        is_option = batch.token_type_ids.bool() | (positions == 0)
        scores: Tensor = logits.masked_fill(~is_option[..., None], _IMPOSSIBLE)
        return scores

    def loss(self, states: Tensor, batch: HeadBatch, targets: Tensor, noise: float) -> Tensor:
        """Return the summed loss of choosing the answer among all slices.

        A target is the positions of the answer's first and last token.
        """
        scores = self(states, batch)
        starts, ends = scores.unbind(dim=2)
        earlier_starts = torch.cat([starts[:, :1], starts[:, 1:].logcumsumexp(dim=1)], dim=1)
        gold = scores.gather(1, targets.view(-1, 1, 2)).sum(dim=(1, 2))
        if noise:  # towards the slices of one token
            is_option = starts > _IMPOSSIBLE
            gold = (1 - noise) * gold + noise * ((starts + ends) * is_option).sum(dim=1) / is_option.sum(dim=1)
        loss: Tensor = ((earlier_starts + ends).logsumexp(dim=1) - gold).sum()
        return loss / 2
