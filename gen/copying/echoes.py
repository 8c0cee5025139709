"""Where the second text of a pair repeats the first, as a context does its question.

An encoder needs far more rows than users have to learn this by itself.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d

from gen.copying.config import CopyingConfig

_KINDS = 4  # ways to weigh an echo by its token's state, so that a name can count for more than "the"
_REACHES = (1, 2, 4, 8, 16)  # in tokens
_FARTHEST = 3 * _REACHES[-1]
_LOUDNESS = 8.0  # new weights are small, and must soon count beside the encoder's states


def find_echoes(ids: Tensor, is_token: Tensor, separator: int) -> tuple[Tensor, Tensor]:
    """Which tokens are of the second text, and their echoes: those of one token of the first text add up to 1.

    >>> ids = torch.tensor([[5, 6, 2, 5, 7, 6, 5, 2, 1]])
    >>> find_echoes(ids, ids != 1, separator=2)[1].tolist()
    [[0.0, 0.0, 0.0, 0.5, 0.0, 1.0, 0.5, 0.0, 0.0]]
    """
    separates = ids == separator
    is_word, is_past = is_token & ~separates, separates.cumsum(dim=1) > 0
    first, second = is_word & ~is_past, is_word & is_past
    return second, (second & (_counts(ids, first) > 0)) / _counts(ids, second).clamp(min=1)


def _counts(ids: Tensor, among: Tensor) -> Tensor:
    ordered, ids = ids.where(among, -1).sort(dim=1).values.contiguous(), ids.contiguous()
    return torch.searchsorted(ordered, ids, right=True) - torch.searchsorted(ordered, ids)


class Echoes(nn.Module):
    """Tells each token of the second text how strong the echoes are on it, before it and after it."""

    def __init__(self, config: CopyingConfig) -> None:
        super().__init__()
        width, self._separator = config.encoder.hidden_size, config.eos_token_id
        self.weigh = nn.Linear(width, _KINDS)
        self.tell = nn.Linear(_KINDS * (2 * len(_REACHES) + 1), width)

    def forward(self, states: Tensor, ids: Tensor, is_token: Tensor) -> Tensor:
        second, echoes = find_echoes(ids, is_token, self._separator)
        weighed = (self.weigh(states).sigmoid() * echoes[..., None]).to(states.dtype)
        heard = conv1d(weighed.mT.flatten(0, 1)[:, None], _fades().to(weighed), padding=_FARTHEST)
        return states + self.tell(heard.reshape(len(ids), -1, ids.shape[1]).mT * _LOUDNESS) * second[..., None]


def _fades() -> Tensor:
    offsets, reaches = torch.arange(-_FARTHEST, _FARTHEST + 1), torch.tensor(_REACHES)[:, None]
    fades = (-offsets.abs() / reaches).exp() * 2 / reaches.sqrt()
    return torch.cat([fades * (offsets < 0), fades * (offsets > 0), (offsets == 0)[None]])[:, None]
