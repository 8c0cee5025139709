"""Computes exact-match features (Chen et al., 2017), which show where the second text of a pair repeats the first.

An encoder needs far more rows than users have to learn this by itself.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d

from templates.scoring.device import to_device

_GATES = 4  # ways to weigh a match by its token's state, so that a name can count for more than "the"
_DECAY_LENGTHS = (1, 2, 4, 8, 16)  # in tokens
NEARBY_FEATURES = 2 * len(_DECAY_LENGTHS) + 1
_KERNEL_RADIUS = 3 * _DECAY_LENGTHS[-1]
_FEATURE_SCALE = 8.0  # new weights are small, and must soon count beside the encoder's states


def find_exact_matches(ids: Tensor, is_token: Tensor, separator: int) -> tuple[Tensor, Tensor]:
    """Return a mask of the second text, and the weight of each of its tokens that the first text has too.

    The weights of all occurrences of one token add up to 1.

    >>> ids = torch.tensor([[5, 6, 2, 5, 7, 6, 5, 2, 1]])
    >>> find_exact_matches(ids, ids != 1, separator=2)[1].tolist()
    [[0.0, 0.0, 0.0, 0.5, 0.0, 1.0, 0.5, 0.0, 0.0]]
    """
    separates = ids == separator
    is_word = is_token & ~separates
    is_past = separates.cumsum(dim=1) > 0
    first = is_word & ~is_past
    second = is_word & is_past
    return second, (second & (_counts(ids, first) > 0)) / _counts(ids, second).clamp(min=1)


def _counts(ids: Tensor, among: Tensor) -> Tensor:
    """Return for each token how often its id occurs among the masked tokens of its row."""
    ordered = ids.where(among, -1).sort(dim=1).values.contiguous()
    ids = ids.contiguous()
    return torch.searchsorted(ordered, ids, right=True) - torch.searchsorted(ordered, ids)


class ExactMatchFeatures(nn.Module):
    """Adds to each token of the second text the strength of the matches on it, before it and after it."""

    def __init__(self, width: int, separator: int) -> None:
        super().__init__()
        self._separator = separator
        self.weigh = nn.Linear(width, _GATES)
        self.tell = nn.Linear(_GATES * NEARBY_FEATURES, width)

    def forward(self, states: Tensor, ids: Tensor, is_token: Tensor) -> Tensor:
        second, matches = find_exact_matches(ids, is_token, self._separator)
        weighed = (self.weigh(states).sigmoid() * matches[..., None]).to(states.dtype)
        return states + self.tell(nearby(weighed) * _FEATURE_SCALE) * second[..., None]


def nearby(signals: Tensor) -> Tensor:
    """Return for each of the (rows, tokens, signals) its value on a token, and its decaying sums on either side."""
    kernels = _decay_kernels(signals.device).to(signals)
    features = conv1d(signals.mT.flatten(0, 1)[:, None], kernels, padding=_KERNEL_RADIUS)
    return features.reshape(signals.shape[0], -1, signals.shape[1]).mT


def _decay_kernels(device: torch.device) -> Tensor:
    offsets = torch.arange(-_KERNEL_RADIUS, _KERNEL_RADIUS + 1, device=device)
    lengths = to_device(_DECAY_LENGTHS, device)[:, None]
    kernels = (-offsets.abs() / lengths).exp() * 2 / lengths.sqrt()
    return torch.cat([kernels * (offsets < 0), kernels * (offsets > 0), (offsets == 0)[None]])[:, None]
