"""The time and memory of a training, from a few measured steps that leave the weights as they are."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from math import inf
from random import Random
from time import perf_counter
from typing import Any

import numpy as np
import torch

from gen.inference.predictor import Predictor
from gen.models import processes
from gen.models.devices import own_random_state, pick_device, training_attention, training_precision
from gen.models.memory import free_memory, is_out_of_memory, resident_memory
from gen.tasks.base import Objective
from gen.training.examples import Examples, in_parts
from gen.training.schedule import Costs
from gen.types import Item
from gen.utils.console import captured
from templates.scoring.running import predicting

_QUANTILES, _LONGEST_MEASURING = (0.5, 0.83, 0.17), 8  # of the lengths; seconds
_SAVING, _SAVING_PER_WEIGHT = 1, 5e-8  # seconds to write a checkpoint, read it, and write and digest the run
_BYTES_PER_TRAINED_WEIGHT = 12  # its gradient, and Adam's two moments
_USABLE = 0.6  # of the free memory. A backward pass and the allocator need the rest
_TIMED_SHARE, _FEWEST_TIMED = 0.03, {"cpu": 24, "mps": 64, "cuda": 256}  # fewer rows would not fill the batches


def seconds_to_predict(predictor: Predictor, items: Sequence[Item[Any]], rows: int) -> float | None:
    """For so many rows like these, by a sample, if that is a small part of them."""
    count = max(round(_TIMED_SHARE * rows), _FEWEST_TIMED[predictor.generator.backbone.device])
    if count > min(len(items), rows / 4):
        return None
    sample, start = [items[row] for row in Random(0).sample(range(len(items)), count)], perf_counter()
    with own_random_state(), predicting(predictor.model), captured():
        predictor.predict(sample)
    return (perf_counter() - start) * rows / count


class Probe:
    def __init__(self, predictor: Predictor, objective: Objective[Any], examples: Examples) -> None:
        config, self._model, self._objective, self._examples = (
            predictor.task.config,
            predictor.model,
            objective,
            examples,
        )
        self._training, self._cost = config.training, predictor.task.prediction_cost
        self._device = pick_device(config.device)
        self._precision = training_precision(config.training, self._device, self._model.config.model_type)
        self._trained = [weight for weight in self._model.parameters() if weight.requires_grad]
        self._order, self._peak, self._room = np.argsort(examples.lengths, kind="stable"), 0, inf

    def costs(self, training_rows: int, dev_rows: int, scored_rows: int) -> Costs:
        training, lengths, share = self._training, self._examples.lengths, 1 / processes.count()
        torch.nn.Module.to(self._model, self._device).train()
        with own_random_state(), training_attention(self._device, self._precision):
            self._room = self._tokens_that_fit()
            if self._device != "cpu":
                self._seconds()  # a GPU loads each kernel at its first use, and a new shape takes new kernels
            forward, backward, update = self._seconds()
        self._model.zero_grad()
        per_step = training.batch_size * training.gradient_accumulation_steps * share
        step = (forward + backward) * lengths.mean() * min(per_step, len(lengths)) + update
        row = forward * lengths.sum() / training_rows * share
        evaluation = dev_rows * row * (1 + self._cost * (training.metric_for_best_model != "loss"))
        saving = _SAVING + _SAVING_PER_WEIGHT * self._model.num_parameters()
        return Costs(step, evaluation, saving, scored_rows * row * self._cost, self._peak / 1e9, self._room)

    def _seconds(self) -> tuple[float, float, float]:
        """For a token's forward and backward pass, and for an update. The longest batch warms up, and is not timed."""
        uses_adam = self._training.optim.startswith("adamw")
        optimizer = (
            torch.optim.AdamW(self._trained, lr=0, fused=True) if uses_adam else torch.optim.SGD(self._trained, lr=0)
        )
        for weight in self._trained:
            weight.grad = torch.zeros_like(weight)
        optimizer.step()
        self._passes(self._batch(1))
        measured = list[tuple[float, ...]]()
        for quantile in _QUANTILES:
            if sum(forward + backward for forward, backward, _ in measured) < _LONGEST_MEASURING:
                measured.append(
                    (*self._passes(batch := self._batch(quantile)), sum(map(self._objective.length, batch)))
                )
        optimizer.zero_grad(set_to_none=False)  # with no gradient and no rate, not even NaN reaches a weight
        start = self._now()
        torch.nn.utils.clip_grad_norm_(self._trained, 1)
        optimizer.step()
        forward, backward, tokens = np.sum(measured, axis=0).tolist()
        return forward / tokens, backward / tokens, self._now() - start

    def _passes(self, batch: Sequence[Any]) -> tuple[float, float]:
        forward = backward = 0.0
        try:
            for part in in_parts(batch, self._objective, self._room):
                start = self._now()
                with self._autocast():
                    loss = self._objective.loss(part)
                middle = self._now()
                torch.autograd.backward(loss)
                forward, backward = forward + middle - start, backward + self._now() - middle
        except RuntimeError as error:
            if not is_out_of_memory(error) or len(part) == 1:
                raise
            self._room = len(part) // 2 * max(map(self._objective.length, part))
        else:
            return forward, backward
        return self._passes(batch)

    def _tokens_that_fit(self) -> float:
        """By what the longest example keeps for the backward pass, since a CPU gives no error to catch."""
        longest = self._examples.all[int(self._order[-1])]
        one, two = (self._kept_bytes([longest] * count) for count in (1, 2))
        free = _USABLE * free_memory(self._device) - _BYTES_PER_TRAINED_WEIGHT * sum(map(torch.numel, self._trained))
        return self._objective.length(longest) * (1 + max(free - one, 0) / max(two - one, 1))

    def _kept_bytes(self, examples: Sequence[Any]) -> int:
        sizes = list[int]()
        with (
            torch.autograd.graph.saved_tensors_hooks(lambda kept: sizes.append(kept.nbytes), lambda kept: kept),
            self._autocast(),
        ):
            self._objective.loss(examples)
        return sum(sizes)

    def _batch(self, quantile: float) -> list[Any]:
        size = max(self._training.batch_size // processes.count(), 1)
        start = round(quantile * max(len(self._order) - size, 0))
        return [self._examples.all[place] for place in self._order[start : start + size].tolist()]

    def _autocast(self) -> AbstractContextManager[Any]:
        dtype = torch.float16 if self._precision == "fp16" else torch.bfloat16
        return torch.autocast(self._device, dtype, enabled=self._precision != "fp32")

    def _now(self) -> float:
        """The time once the device has done its work. The memory is noted on the way."""
        if self._device != "cpu":
            torch.accelerator.synchronize()
        used = torch.cuda.max_memory_reserved() if self._device == "cuda" else resident_memory()
        self._peak = max(self._peak, used)
        return perf_counter()
