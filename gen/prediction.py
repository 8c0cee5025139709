"""Rows to predictions and metrics, with a model that is already loaded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from transformers import PreTrainedModel, TokenizersBackend

from gen.console import progress
from gen.decoding import Generator
from gen.evaluation import summarise
from gen.retrieving.corpus import Corpus
from gen.retrieving.items import to_evaluate, with_neighbours
from gen.tasks import AnyTask
from gen.tasks.base import Item, Metrics, Outcome


class Predictor:
    def __init__(
        self, task: AnyTask, model: PreTrainedModel, tokenizer: TokenizersBackend, corpus: Corpus | None
    ) -> None:
        self.task, self.model, self.tokenizer, self._corpus = task, model, tokenizer, corpus
        self.generator = Generator(model, tokenizer, task.config)
        self._k = task.config.retrieval.k

    def items(self, rows: Sequence[Any]) -> list[Item[Any]]:
        return with_neighbours(self.task, rows, self._corpus)

    def outcomes(self, items: Sequence[Item[Any]]) -> list[Outcome[Any]]:
        """Call this inside a `job`."""
        return self.task.predict([item.nearest(self._k) for item in items], self.generator)

    def predictions(self, items: Sequence[Item[Any]], description: str | None = None) -> list[Any]:
        with self.job(description, len(items)):
            return [outcome.prediction for outcome in self.outcomes(items)]

    def evaluate(self, items: Sequence[Item[Any]], description: str | None = None) -> Metrics:
        return summarise(self.task, items, self.predictions(items, description))

    def items_to_evaluate(self, rows: Sequence[Any]) -> list[Item[Any]]:
        return to_evaluate(self.task, rows, self._corpus)

    @contextmanager
    def job(self, description: str | None = None, rows: int | None = None) -> Iterator[None]:
        """Seeds sampling, shows progress if there is a description, and says at the end what was cut."""
        device = self.model.device
        devices = [] if device.type == "cpu" else [device]
        with torch.random.fork_rng(devices, device_type=device.type), progress(description, rows, "row") as bar:
            torch.manual_seed(self.task.config.seed)
            self.generator.on_progress = bar.update
            yield
        self.generator.report_cuts()
