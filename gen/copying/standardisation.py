"""Standardises an encoder's states, for a decoder or a head that is trained from scratch.

A pretrained encoder's states may be nearly one constant vector, so that all positions look alike to new layers.
"""

import torch
from torch import Tensor, nn

_MIN_DEVIATION = 1e-3


def mean_and_deviation(states: Tensor, *, correction: int) -> tuple[Tensor, Tensor]:
    """Return the mean and the standard deviation of each dimension of (tokens, width) states.

    The deviation is never 0, so it is safe to divide by. `correction` is as in `torch.std`.
    """
    return states.mean(dim=0), states.std(dim=0, correction=correction).clamp(min=_MIN_DEVIATION)


class Standardisation(nn.Module):
    """Gives each dimension of the states mean 0 and deviation 1, with statistics that are computed once."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, states: Tensor) -> None:
        self.mean, self.deviation = mean_and_deviation(states, correction=1)

    def forward(self, states: Tensor) -> Tensor:
        return (states - self.mean) / self.deviation
