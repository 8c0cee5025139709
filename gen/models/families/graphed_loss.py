"""Computes an encoder-decoder's loss and its gradient on a GPU by replaying a CUDA graph.

A training step of T5-base launches thousands of small kernels, and a fast GPU spends most of the step waiting for them.
Gradient checkpointing, fp16 and several processes train without graphs.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from gen.models.cuda_graphs import GraphRecorder
from gen.models.families.losses import IGNORED
from gen.types import TargetExample
from templates.scoring.device import padded, to_device, unpadded
from templates.text.model_types import T5_AND_BART_TYPES

_SMALLEST_LENGTH = 16
# A graph keeps memory of its own. Batches that fill much of a GPU keep it busy without one.
_MOST_MEMORY_IN_USE = 1 / 3


def can_replay(model: Any) -> bool:
    """Return whether the training steps of this model are the same GPU work for any batch of one shape."""
    config = model.config
    if not (model.training and model.device.type == "cuda" and config.model_type in T5_AND_BART_TYPES):
        return False
    drops_layers = getattr(config, "encoder_layerdrop", 0) or getattr(config, "decoder_layerdrop", 0)
    # In fp16 the loss must be scaled before its gradient is computed.
    is_fp16 = torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda") == torch.float16
    return not (drops_layers or is_fp16 or model.is_gradient_checkpointing or torch.distributed.is_initialized())


def padded_length(length: int, most: int | None) -> int:
    """Round a length up to one of a few sizes, so that few graphs are needed.

    >>> [padded_length(length, most=200) for length in (3, 17, 33, 49, 130, 193)]
    [16, 24, 48, 64, 192, 200]
    """
    unit = 2 ** max((length - 1).bit_length() - 2, 0)
    rounded = max(-(-length // unit) * unit, _SMALLEST_LENGTH)
    return int(min(rounded, most or rounded))


class _Graph(NamedTuple):
    inputs: dict[str, Tensor]
    replay: Callable[[], None]


class GraphedLoss:
    """Gives the same loss and gradient as `summed_cross_entropy`.

    A shape of batch is recorded when it comes for the second time, so a short training records little.

    Args:
        model: a model for which `can_replay` is true. Its weights must stay where they are.
        padding: the id that pads a source.
        smoothing: the amount of label smoothing.
    """

    def __init__(self, model: Any, padding: int, smoothing: float) -> None:
        self._model = model
        self._padding = padding
        self._smoothing = smoothing
        self._weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self._recorder = GraphRecorder(model.device)
        self._graphs: dict[tuple[int, ...], _Graph | None] = {}
        self._loss = torch.zeros((), device=model.device)
        self._gradients: list[Tensor] = []

    def __call__(self, examples: Sequence[TargetExample]) -> Tensor:
        """Return the summed loss. Its backward pass must come before the next call."""
        batch = self._batch(examples)
        shape = (*batch["input_ids"].shape, batch["labels"].shape[1])
        graph = self._graphs.get(shape)
        if graph is None and shape in self._graphs and self._has_memory_to_spare():
            graph = self._record(batch)
        self._graphs[shape] = graph
        if graph is None:
            return self._forward(self._weights, batch)
        for name, values in batch.items():
            graph.inputs[name].copy_(values)
        graph.replay()
        with_gradients: Any = _WithGradients.apply
        loss: Tensor = with_gradients(self._loss, self._gradients, *self._weights.values())
        return loss

    def _batch(self, examples: Sequence[TargetExample]) -> dict[str, Tensor]:
        sources = [example.source for example in examples]
        labels = self._widened(padded([example.target for example in examples], IGNORED), IGNORED)
        arrays = {
            "input_ids": self._widened(padded(sources, self._padding), self._padding),
            "attention_mask": self._widened(unpadded(sources), False),
            "decoder_input_ids": self._model.prepare_decoder_input_ids_from_labels(labels=torch.tensor(labels)).numpy(),
            "labels": labels,
        }
        return {name: to_device(values, self._model.device) for name, values in arrays.items()}

    def _widened(self, rows: np.ndarray, padding: int) -> np.ndarray:
        length = padded_length(rows.shape[1], getattr(self._model.config, "max_position_embeddings", None))
        return np.pad(rows, ((0, 0), (0, length - rows.shape[1])), constant_values=padding)

    def _forward(self, weights: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
        inputs = {name: values for name, values in batch.items() if name != "labels"}
        logits = functional_call(self._model, weights, kwargs=inputs | {"use_cache": False}).logits
        labels = batch["labels"].flatten()
        return cross_entropy(logits.flatten(0, 1).float(), labels, reduction="sum", label_smoothing=self._smoothing)

    def _record(self, batch: dict[str, Tensor]) -> _Graph:
        self._gradients = self._gradients or [torch.zeros_like(weight) for weight in self._weights.values()]

        def work() -> None:
            # New leaves, since autograd and autocast tie the weights themselves to work outside the graph.
            leaves = {name: weight.detach().requires_grad_() for name, weight in self._weights.items()}
            loss = self._forward(leaves, batch)
            with torch.autocast("cuda", enabled=False):
                gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
            torch._foreach_copy_(self._gradients, gradients)
            self._loss.copy_(loss.detach())

        return _Graph(batch, self._recorder.record(work))

    def _has_memory_to_spare(self) -> bool:
        _, total = torch.cuda.mem_get_info(self._model.device)
        return torch.cuda.max_memory_allocated(self._model.device) < _MOST_MEMORY_IN_USE * total


class _WithGradients(torch.autograd.Function):
    """Gives autograd a loss whose gradients have been computed already."""

    @staticmethod
    def forward(context: Any, loss: Tensor, gradients: list[Tensor], *weights: Tensor) -> Tensor:
        context.gradients = gradients
        return loss.clone()

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *torch._foreach_mul(context.gradients, outer[0])
