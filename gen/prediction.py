"""Rows to predictions and metrics, with a model that is already loaded."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import torch
from transformers import PreTrainedModel, TokenizersBackend

from gen import ranks
from gen.console import log, progress
from gen.coverage import Readability
from gen.decoding import Generator
from gen.evaluation import Predicted, summarise
from gen.hardware import Precision, prediction_precision, within_memory, without_cudnn_attention
from gen.retrieving.corpus import Corpus
from gen.retrieving.items import to_evaluate, with_neighbours
from gen.tasks import AnyTask
from gen.tasks.base import Item, Metrics, Outcome, Vote

_SEEDS_APART = 1_000_000_007  # of one job from the next


class Predictor:
    """Of several processes, each calls `outcomes` with the same items. Only the leader has the corpus."""

    def __init__(
        self,
        task: AnyTask,
        model: PreTrainedModel,
        tokenizer: TokenizersBackend,
        corpus: Corpus | None,
        weights_digest: Callable[[], str] | None = None,
    ) -> None:
        self.task, self.model, self.tokenizer, self.corpus = task, model, tokenizer, corpus
        self.generator = Generator(model, tokenizer, task.config, weights_digest if task.generates else None)
        self._k, self._jobs = task.config.retrieval.k, count()
        self._readability = Readability(self.generator.encoder.literal, task.config.model)

    def check_readable(self, rows: Iterable[Any]) -> list[int]:
        """Refuse rows that the model cannot read, as training would. If they are few, give their positions."""
        return self._readability.check(self.task.input_texts(row).values() for row in rows)

    def items(self, rows: Sequence[Any]) -> list[Item[Any]]:
        return ranks.by_leader(lambda: with_neighbours(self.task, rows, self.corpus))

    def items_to_evaluate(self, rows: Sequence[Any]) -> list[Item[Any]]:
        return ranks.by_leader(lambda: to_evaluate(self.task, rows, self.corpus))

    def outcomes(self, items: Sequence[Item[Any]]) -> list[Outcome[Any]]:
        """Call this inside a `job`."""
        shown, is_bf16 = [item.nearest(self._k) for item in items], self._precision == "bf16"
        with (
            torch.autocast(self.model.device.type, torch.bfloat16, enabled=is_bf16),
            within_memory("Lower lengths.source, or set device=cpu."),
            without_cudnn_attention(),
        ):
            return ranks.shared(self._share_of_outcomes, shown)

    def _share_of_outcomes(self, items: Sequence[Item[Any]]) -> list[Outcome[Any]]:
        flags = [self._readability.is_unreadable(self.task.input_texts(item.row).values()) for item in items]
        self.generator.cuts["row[ is|s are] mostly unknown to the tokenizer, and marked as unreadable."] += sum(flags)
        outcomes = self.task.predict(items, self.generator)
        return [replace(each, is_unreadable=flag) for each, flag in zip(outcomes, flags, strict=True)]

    def predict(self, items: Sequence[Item[Any]], description: str | None = None) -> Predicted:
        with self.job(description, len(items)):
            outcomes = self.outcomes(items)
        return Predicted(items, [each.prediction for each in outcomes], [each.evidence for each in outcomes])

    def evaluate(self, items: Sequence[Item[Any]]) -> Metrics:
        return summarise(self.task, self.predict(items))

    @contextmanager
    def job(self, description: str | None = None, rows: int | None = None, done: int = 0) -> Iterator[None]:
        """Seeds sampling, shows progress if there is a description, and says at the end what was cut."""
        device, choice = self.model.device, self.generator.choice
        if description:
            log.info(f"Predicting with {choice.name} in {choice.precision} on {device.type}.{choice.remark}")
        seed = self.task.config.seed + done + ranks.number() + next(self._jobs) * _SEEDS_APART
        with progress(description, rows, "row", done) as bar:
            self.generator.rng = torch.Generator(device).manual_seed(seed)
            self.generator.on_progress = lambda rows: bar.update(rows * ranks.count())
            yield
        self.report_cuts()

    def report_cuts(self) -> None:
        cuts = self.generator.cuts
        total = sum(ranks.gathered(cuts.copy), Counter[str]())
        cuts.clear()
        cuts.update(total)
        self.generator.report_cuts()

    @property
    def _precision(self) -> Precision:
        return prediction_precision(self.task.config.decoding, self.model)


class Ensemble(Predictor):
    """It acts as the first of its runs, whose task combines the outcomes of all."""

    def __init__(self, runs: Sequence[Predictor], weights: Sequence[float]) -> None:
        first, *self._others = runs
        super().__init__(first.task, first.model, first.tokenizer, first.corpus)
        self._weights = [weight / sum(weights) for weight in weights]
        self._configs = [run.task.config for run in runs]

    def check_readable(self, rows: Iterable[Any]) -> list[int]:
        rows = list(rows)
        return sorted(
            {*super().check_readable(rows), *(each for run in self._others for each in run.check_readable(rows))}
        )

    def outcomes(self, items: Sequence[Item[Any]]) -> list[Outcome[Any]]:
        rows = [item.row for item in items]
        others = [other.outcomes(other.items(rows)) for other in self._others]
        return [
            replace(
                self.task.combine(row, list(map(Vote, self._weights, self._configs, outcomes))),
                is_unreadable=any(each.is_unreadable for each in outcomes),
            )
            for row, *outcomes in zip(rows, super().outcomes(items), *others, strict=True)
        ]

    @contextmanager
    def job(self, description: str | None = None, rows: int | None = None, done: int = 0) -> Iterator[None]:
        """Each run moves the bar by its share."""
        with super().job(description, rows, done):
            generators = [run.generator for run in (self, *self._others)]
            advance, left_over = self.generator.on_progress, 0

            def on_progress(rows: int) -> None:
                nonlocal left_over
                whole, left_over = divmod(left_over + rows, len(generators))
                advance(whole)

            for generator in generators:
                generator.on_progress = on_progress
            yield

    def report_cuts(self) -> None:
        super().report_cuts()
        for other in self._others:
            other.report_cuts()
