"""Blends a fine-tuned model's weights with those that it started from (Wortsman et al., 2022)."""

from collections.abc import Callable, Mapping
from typing import Self

import torch
from torch import Tensor, nn

from gen.models import processes

_HALF = 0.5


class StartWeights:
    """A copy of the weights that are about to be trained."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._weights = weights

    @classmethod
    def of_main_process(cls, model: nn.Module) -> Self:
        """Copy the trainable weights. Only the main process has fitted the head, so every process gets its copy."""
        trained = ((name, weight) for name, weight in model.named_parameters() if weight.requires_grad)
        return cls(
            processes.run_on_main(lambda: {name: weight.detach().to("cpu", copy=True) for name, weight in trained})
        )

    @torch.no_grad()
    def blend_into(self, model: nn.Module, start_weight: float) -> None:
        """Move a fine-tuned model's weights towards the start, by this fraction of the way."""
        for name, start in self._weights.items():
            weight = model.get_parameter(name)
            weight.lerp_(start.to(weight.device), start_weight)

    def best_weight(self, model: nn.Module, score: Callable[[], float]) -> tuple[float, dict[float, float]]:
        """Return the best of 0, 0.5 and 1 for `blend_into`, and the score of each that was tried.

        The start itself is tried only if going halfway has helped. This changes the model's weights.
        """
        scores = {0.0: score()}
        self.blend_into(model, _HALF)
        scores[_HALF] = score()
        if scores[_HALF] > scores[0]:
            self.blend_into(model, 1)
            scores[1] = score()
        return max(scores, key=scores.__getitem__), scores
