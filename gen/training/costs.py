"""Estimates the time and memory of a training, from a few measured steps that do not change the weights."""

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
from gen.recipe.budget import examples_per_step
from gen.tasks.base import Objective
from gen.training.examples import Examples, in_parts
from gen.training.schedule import Costs
from gen.types import Item
from gen.utils.console import captured
from templates.scoring.running import predicting

_LENGTH_QUANTILES = (0.5, 0.83, 0.17)  # the example lengths at which a batch is timed
_MAX_MEASURING_SECONDS = 3
_GPU_WARM_UPS = 2  # a new shape first loads its kernels, and the second time it may be recorded as a graph
_CPU_TIMED_TOKENS = 512  # in a timed batch. On a CPU a larger one is no faster per token, and takes seconds
# The time to write a checkpoint, read it, and write and digest the run.
_SAVE_SECONDS = 1
_SAVE_SECONDS_PER_WEIGHT = 5e-8
_CHECKPOINT_FRACTION = 0.25  # of that time, for writing a checkpoint alone
_BYTES_PER_TRAINED_WEIGHT = 12  # its gradient, and Adam's two moments
_USABLE_MEMORY_FRACTION = 0.6  # of the free memory. A backward pass and the allocator need the rest
_TIMED_FRACTION = 0.03
_MIN_TIMED_ROWS = {"cpu": 24, "mps": 64, "cuda": 256}  # fewer rows would not fill the batches


def seconds_to_predict(predictor: Predictor, items: Sequence[Item[Any]], rows: int) -> float | None:
    """Estimate the seconds needed to predict `rows` rows like these items, by timing a sample.

    Return None if the sample would be more than a small part of the rows.
    """
    count = max(round(_TIMED_FRACTION * rows), _MIN_TIMED_ROWS[predictor.generator.backbone.device])
    if count > min(len(items), rows / 4):
        return None
    sample = [items[row] for row in Random(0).sample(range(len(items)), count)]
    start = perf_counter()
    with own_random_state(), predicting(predictor.model), captured():
        predictor.predict(sample)
    return (perf_counter() - start) * rows / count


class Probe:
    """Times a few training steps and measures their memory, without changing the weights."""

    def __init__(self, predictor: Predictor, objective: Objective[Any], examples: Examples) -> None:
        config = predictor.task.config
        self._model = predictor.model
        self._objective = objective
        self._examples = examples
        self._training = config.training
        self._prediction_cost = predictor.task.prediction_cost
        self._device = pick_device(config.device)
        self._precision = training_precision(config.training, self._device, self._model.config.model_type)
        self._trained = [weight for weight in self._model.parameters() if weight.requires_grad]
        self._order = np.argsort(examples.lengths, kind="stable")
        self._peak_bytes = 0
        self._max_tokens = inf
        self._bytes_per_token = 0.0  # that a forward pass keeps for the backward pass

    def costs(self, training_rows: int, dev_rows: int, scored_rows: int) -> Costs:
        """Return the estimated seconds for a step, an evaluation, saving and scoring, and the memory needed."""
        training = self._training
        lengths = self._examples.lengths
        process_fraction = 1 / processes.count()
        torch.nn.Module.to(self._model, self._device).train()
        with own_random_state(), training_attention(self._device, self._precision):
            self._max_tokens = self._tokens_that_fit()
            for _ in range(0 if self._device == "cpu" else _GPU_WARM_UPS):
                self._seconds()
            forward, backward, update = self._seconds()
        self._model.zero_grad()
        own_examples = examples_per_step(training) * process_fraction
        step = (forward + backward) * lengths.mean() * min(own_examples, len(lengths)) + update
        row_seconds = forward * lengths.sum() / training_rows * process_fraction
        predicts_dev = training.metric_for_best_model != "loss"
        dev_row = row_seconds * (1 + self._prediction_cost * predicts_dev)
        saving = _SAVE_SECONDS + _SAVE_SECONDS_PER_WEIGHT * self._model.num_parameters()
        evaluation = dev_rows * dev_row + _CHECKPOINT_FRACTION * saving
        scoring = scored_rows * row_seconds * self._prediction_cost
        gigabytes = (self._peak_bytes + self._untimed_bytes()) / 1e9
        return Costs(
            step, evaluation, saving, scoring, gigabytes, self._max_tokens, dev_row, forward=forward * lengths.mean()
        )

    def _untimed_bytes(self) -> float:
        """Return the memory that the longest batch needs beyond the part of it that was timed."""
        longest = self._examples.lengths.max()
        batch_size = min(self._training.batch_size // processes.count(), len(self._order))
        tokens = min(batch_size * longest, self._max_tokens)
        return float(max(tokens - len(self._batch(1)) * longest, 0) * self._bytes_per_token)

    def _seconds(self) -> tuple[float, float, float]:
        """Return the seconds per token of a forward and of a backward pass, and the seconds of one update."""
        uses_adam = self._training.optim.startswith("adamw")
        optimizer = (
            torch.optim.AdamW(self._trained, lr=0, fused=True) if uses_adam else torch.optim.SGD(self._trained, lr=0)
        )
        for weight in self._trained:
            weight.grad = torch.zeros_like(weight)
        optimizer.step()
        self._time_passes(self._batch(1))  # the longest batch is a warm-up, and its time is not used
        measured = list[tuple[float, ...]]()
        for quantile in _LENGTH_QUANTILES:
            if sum(forward + backward for forward, backward, _ in measured) < _MAX_MEASURING_SECONDS:
                batch = self._batch(quantile)
                batch_tokens = sum(map(self._objective.length, batch))
                measured.append((*self._time_passes(batch), batch_tokens))
        optimizer.zero_grad(set_to_none=False)  # with a zero gradient and rate, not even NaN reaches a weight
        start = self._now()
        torch.nn.utils.clip_grad_norm_(self._trained, 1)
        optimizer.step()
        forward, backward, tokens = np.sum(measured, axis=0).tolist()
        return forward / tokens, backward / tokens, self._now() - start

    def _time_passes(self, batch: Sequence[Any]) -> tuple[float, float]:
        """Return the seconds of a batch's forward and backward pass. If memory runs out, retry in smaller parts."""
        forward = backward = 0.0
        try:
            for part in in_parts(batch, self._objective, self._max_tokens):
                start = self._now()
                with self._autocast():
                    loss = self._objective.loss(part)
                middle = self._now()
                torch.autograd.backward(loss)
                forward = forward + middle - start
                backward = backward + self._now() - middle
        except RuntimeError as error:
            if not is_out_of_memory(error) or len(part) == 1:
                raise
            self._max_tokens = len(part) // 2 * max(map(self._objective.length, part))
        else:
            return forward, backward
        return self._time_passes(batch)

    def _tokens_that_fit(self) -> float:
        """Estimate how many tokens fit in memory at once.

        The estimate uses the activations that the longest example keeps for the backward pass, because a CPU gives no
        out-of-memory error to catch.
        """
        longest = self._examples.all[int(self._order[-1])]
        bytes_for_one = self._activation_bytes([longest])
        bytes_for_two = self._activation_bytes([longest] * 2)
        bytes_per_example = max(bytes_for_two - bytes_for_one, 1)
        self._bytes_per_token = bytes_per_example / max(self._objective.length(longest), 1)
        usable = _USABLE_MEMORY_FRACTION * free_memory(self._device)
        free = usable - _BYTES_PER_TRAINED_WEIGHT * sum(map(torch.numel, self._trained))
        return self._objective.length(longest) * (1 + max(free - bytes_for_one, 0) / bytes_per_example)

    def _activation_bytes(self, examples: Sequence[Any]) -> int:
        """Return the bytes that a forward pass on the examples keeps for the backward pass."""
        sizes = list[int]()
        with (
            torch.autograd.graph.saved_tensors_hooks(lambda kept: sizes.append(kept.nbytes), lambda kept: kept),
            self._autocast(),
        ):
            self._objective.loss(examples)
        return sum(sizes)

    def _batch(self, quantile: float) -> list[Any]:
        """Return one process's batch of the examples whose length is at this quantile."""
        size = max(self._training.batch_size // processes.count(), 1)
        if self._device == "cpu":
            length = self._examples.lengths[self._order[round(quantile * (len(self._order) - 1))]]
            size = min(size, max(_CPU_TIMED_TOKENS // max(int(length), 1), 1))
        start = round(quantile * max(len(self._order) - size, 0))
        return [self._examples.all[index] for index in self._order[start : start + size].tolist()]

    def _autocast(self) -> AbstractContextManager[Any]:
        dtype = torch.float16 if self._precision == "fp16" else torch.bfloat16
        return torch.autocast(self._device, dtype, enabled=self._precision != "fp32")

    def _now(self) -> float:
        """Wait for the device to finish its work, record the peak memory, and return the time."""
        if self._device != "cpu":
            torch.accelerator.synchronize()
        used = torch.cuda.max_memory_reserved() if self._device == "cuda" else resident_memory()
        self._peak_bytes = max(self._peak_bytes, used)
        return perf_counter()
