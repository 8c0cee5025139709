"""The part of a new answer head that compares the context with the question.

An encoder that has never answered questions needs far more rows to learn this by itself than most users have.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from gen.copying.exact_match import NEARBY_FEATURES, find_exact_matches, nearby
from gen.models.heads.base import HeadBatch, zero_linear
from gen.models.heads.config import HeadConfig

_HIDDEN = 64
_GATES = 4  # ways to weigh a match by its token's state, so that a name can count for more than "the"
_SIMILARITIES = 2
_NEIGHBOURS = 2  # on either side of a token
_DROPOUT = 0.4
_SHARPNESS = 20  # of the softmax with which a question's token picks its most similar tokens
_IMPOSSIBLE = -1e4
# Adam moves every weight equally far. These set how fast a part learns beside the others.
_SLOW = 0.25
_MEDIUM = 0.5
_FAST = 4


class QuestionReader(nn.Module):
    """Gives (rows, tokens, 2): logits for the answer's start and end.

    It reads each token's state, a summary of the question, and the nearby tokens that repeat or resemble the question.
    """

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        width = config.encoder.hidden_size
        self._separator = config.separator_id
        self.dropout = nn.Dropout(_DROPOUT)
        self.gates = nn.Linear(width, _GATES)
        self.matches = nn.Linear((_GATES + _SIMILARITIES) * NEARBY_FEATURES, _HIDDEN)
        self.token = nn.Linear(width, _HIDDEN)
        self.attention = zero_linear(width, 1)
        self.question = zero_linear(width, 2 * _HIDDEN)
        self.neighbours = nn.Conv1d(_HIDDEN, _HIDDEN, 2 * _NEIGHBOURS + 1, padding=_NEIGHBOURS)
        self.edges = zero_linear(_HIDDEN, 2)

    def forward(self, states: Tensor, batch: HeadBatch) -> Tensor:
        is_token = batch.attention_mask.bool()
        is_question = is_token & (batch.token_type_ids == 0)
        is_context, exact = find_exact_matches(batch.input_ids, is_token, self._separator)
        weighed = self.gates(_SLOW * states).sigmoid() * exact[..., None]
        matches = nearby(torch.cat([weighed, _similarities(states, is_question, is_context)], dim=2))
        states = self.dropout(states)
        weights = self.attention(_SLOW * states).masked_fill(~is_question[..., None], _IMPOSSIBLE).softmax(dim=1)
        gain, shift = self.question(_SLOW * (weights * states).sum(dim=1, keepdim=True)).chunk(2, dim=2)
        hidden = self.token(_MEDIUM * states) * (1 + gain) + shift + self.matches(_FAST * matches)
        hidden = gelu(hidden) * is_token[..., None]
        logits: Tensor = self.edges(hidden + gelu(self.neighbours(hidden.mT).mT))
        return logits


def _similarities(states: Tensor, is_question: Tensor, is_context: Tensor) -> Tensor:
    """Return (rows, tokens, 2): each token's highest cosine with the question, and how often it is picked."""
    longest = is_question.sum(dim=1).max()  # a tensor, so that a traced graph computes it
    is_question = is_question[:, None, :longest]
    directions = normalize(states, dim=2)
    cosines = (directions @ directions[:, :longest].mT).masked_fill(~is_question, -1)
    picks = (_SHARPNESS * cosines).masked_fill(~is_context[..., None], _IMPOSSIBLE).softmax(dim=1) * is_question
    both = torch.stack([_SLOW * cosines.amax(dim=2), _MEDIUM * picks.sum(dim=2)], dim=2)
    return both * is_context[..., None]
