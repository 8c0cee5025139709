"""Defines the interface of a head, and the batch that it reads."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from gen.copying.standardisation import mean_and_deviation
from gen.models.head_arrays import head_arrays
from gen.types import HeadInput
from templates.scoring.device import to_device


class HeadBatch(NamedTuple):
    """Holds a batch of inputs as tensors."""

    input_ids: Tensor  # (rows, tokens)
    attention_mask: Tensor
    token_type_ids: Tensor | None = None  # 1 for the second text of a pair
    spans: Tensor | None = None  # (spans, 4): the row, the first token, the last token and the number of words

    @classmethod
    def of(cls, inputs: Sequence[HeadInput], padding: int, device: torch.device) -> Self:
        return cls(**{name: to_device(array, device) for name, array in head_arrays(inputs, padding).items()})


class Head(nn.Module):
    """Turns an encoder's states into scores. It is called in fp32, with the states and their batch.

    Args:
        width: the width of the states.
    """

    fitting_rate = 3e-3  # the learning rate of the first fit, on frozen states
    fitting_epochs = 30
    most_fitting_steps = 300

    def __init__(self, width: int) -> None:
        super().__init__()
        # They are parameters and not buffers, so that every process of a training gets the main one's.
        self.mean = nn.Parameter(torch.zeros(width), requires_grad=False)
        self.deviation = nn.Parameter(torch.ones(width), requires_grad=False)

    def standardised(self, states: Tensor) -> Tensor:
        """Return the states with mean 0 and deviation 1. Raw states can be so alike that a new head learns slowly."""
        return (states - self.mean) / self.deviation

    def fit_standardisation(self, states: Tensor) -> None:
        """Compute and keep the mean and the deviation of (tokens, width) states."""
        mean, deviation = mean_and_deviation(states, correction=0)
        self.mean.copy_(mean)
        self.deviation.copy_(deviation)

    def loss(self, states: Tensor, batch: HeadBatch, targets: Tensor, noise: float) -> Tensor:
        """Return the summed loss of a batch.

        Args:
            states: the encoder's states.
            batch: the inputs.
            targets: the targets of all examples, one after another.
            noise: the assumed fraction of wrong targets.
        """
        raise NotImplementedError


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """Return a linear layer that starts at zero."""
    layer = nn.Linear(inputs, outputs)
    layer.weight.data.zero_()
    layer.bias.data.zero_()
    return layer


def mean_state(states: Tensor, is_counted: Tensor) -> Tensor:
    """Return (rows, width): the mean of each row's counted states."""
    weights = is_counted[..., None].float()
    return (states * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1)
