"""Gets an encoder's head ready for fine-tuning: gives it its labels, and fits it while the encoder is frozen."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import BaseModel

from gen.config.choices import Resolved
from gen.config.schema import Config
from gen.inference.predictor import Predictor
from gen.models.devices import pick_device
from gen.models.heads.frozen import FrozenLayers
from gen.models.memory import within_memory
from gen.recipe.context import Choices
from gen.recipe.head_rules import FIRST_FITS
from gen.tasks.base import Task
from gen.training.first_fit import fit_head
from gen.training.trainable import SAVING_MEMORY, frozen_layers
from gen.types import Item

_FEWEST_EXAMPLES = 32


class HeadStart:
    """Initialises a model's head. Only the main process fits it, and the others get its weights later.

    Args:
        predictor: the task with the model to train.
        dev_rows: how many rows dev has.
    """

    def __init__(self, predictor: Predictor, dev_rows: int) -> None:
        self._task = predictor.task
        self._generator = predictor.generator
        self._model: Any = predictor.model
        self._dev_rows = dev_rows
        self._is_fitted_by_task = self._model.config.kind == "labels"
        torch.nn.Module.to(self._model, pick_device(self._task.config.device))
        if self._task.implements(Task.warm_start):
            with self._generator.predicting(), within_memory(SAVING_MEMORY):
                self._task.warm_start((), self._generator, dev_rows)

    def in_time(self, resolved: Resolved, seconds: float, example_seconds: float) -> Choices:
        """Lower the recipe's `training.head_examples` to the number that suits the `seconds` that are left."""
        if choice := resolved.choices.get("training.head_examples"):
            affordable = FIRST_FITS[self._model.config.kind].time_fraction * seconds / max(example_seconds, 1e-9)
            yield choice._replace(value=int(min(max(affordable, _FEWEST_EXAMPLES), choice.value)))

    def examples_needed(self, config: Config, available: int) -> int:
        """Return how many examples `fit` will read."""
        is_new = self._is_fitted_by_task or not self._model.config.is_fitted
        return min(config.training.head_examples or 0, available) if is_new and config.is_trained else 0

    def fit(
        self, config: Config, items: Sequence[Item[Any]], objective: Any, examples: Sequence[Any]
    ) -> BaseModel | None:
        """Fit the head if it is new, and return the task's `fitted`."""
        self.frozen_layers()
        with self._generator.predicting(), within_memory(SAVING_MEMORY):
            if self._is_fitted_by_task:
                return self._task.replaced(config=config).warm_start(items, self._generator, self._dev_rows)
            if count := self.examples_needed(config, len(examples)):
                fit_head(self._model, objective, examples, count, config.seed)
        fitted: BaseModel | None = self._task.fitted
        return fitted

    def frozen_layers(self) -> FrozenLayers | None:
        """Return the cache of the model's frozen layers, if it can have one. The first call turns it on."""
        frozen: FrozenLayers | None = self._model.frozen or frozen_layers(self._model, self._task.config)
        self._model.frozen = frozen
        return frozen
