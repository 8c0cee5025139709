"""Rows to predictions and metrics, with a model that is already loaded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from transformers import PreTrainedModel, TokenizersBackend

from gen.console import progress
from gen.decoding import Generator
from gen.evaluation import Predicted, summarise
from gen.retrieving.corpus import Corpus
from gen.retrieving.items import to_evaluate, with_neighbours
from gen.tasks import AnyTask
from gen.tasks.base import Item, Metrics, Outcome, Vote


class Predictor:
    def __init__(
        self, task: AnyTask, model: PreTrainedModel, tokenizer: TokenizersBackend, corpus: Corpus | None
    ) -> None:
        self.task, self.model, self.tokenizer, self.corpus = task, model, tokenizer, corpus
        self.generator = Generator(model, tokenizer, task.config)
        self._k = task.config.retrieval.k

    def items(self, rows: Sequence[Any]) -> list[Item[Any]]:
        return with_neighbours(self.task, rows, self.corpus)

    def outcomes(self, items: Sequence[Item[Any]]) -> list[Outcome[Any]]:
        """Call this inside a `job`."""
        return self.task.predict([item.nearest(self._k) for item in items], self.generator)

    def predict(self, items: Sequence[Item[Any]], description: str | None = None) -> Predicted:
        with self.job(description, len(items)):
            outcomes = self.outcomes(items)
        return Predicted(items, [each.prediction for each in outcomes], [each.evidence for each in outcomes])

    def evaluate(self, items: Sequence[Item[Any]]) -> Metrics:
        return summarise(self.task, self.predict(items))

    def items_to_evaluate(self, rows: Sequence[Any]) -> list[Item[Any]]:
        return to_evaluate(self.task, rows, self.corpus)

    @contextmanager
    def job(self, description: str | None = None, rows: int | None = None) -> Iterator[None]:
        """Seeds sampling, shows progress if there is a description, and says at the end what was cut."""
        device = self.model.device
        devices = [] if device.type == "cpu" else [device]
        with torch.random.fork_rng(devices, device_type=device.type), progress(description, rows, "row") as bar:
            torch.manual_seed(self.task.config.seed)
            self.generator.on_progress = bar.update
            yield
        self.report_cuts()

    def report_cuts(self) -> None:
        self.generator.report_cuts()


class Ensemble(Predictor):
    """It acts as the first of its runs, whose task combines the outcomes of all."""

    def __init__(self, runs: Sequence[Predictor], weights: Sequence[float]) -> None:
        first, *self._others = runs
        super().__init__(first.task, first.model, first.tokenizer, first.corpus)
        self._weights = [weight / sum(weights) for weight in weights]
        self._configs = [run.task.config for run in runs]

    def outcomes(self, items: Sequence[Item[Any]]) -> list[Outcome[Any]]:
        rows = [item.row for item in items]
        others = [other.outcomes(other.items(rows)) for other in self._others]
        return [
            self.task.combine(row, list(map(Vote, self._weights, self._configs, outcomes)))
            for row, *outcomes in zip(rows, super().outcomes(items), *others, strict=True)
        ]

    def report_cuts(self) -> None:
        super().report_cuts()
        for other in self._others:
            other.report_cuts()
