"""Rows to predictions, with a model that is already loaded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from gen.corpus.corpus import Corpus
from gen.datasets.items import to_evaluate, with_neighbours
from gen.decoding.generator import Generator, Job
from gen.inference.evaluation import Predicted
from gen.models import processes
from gen.models.coverage import UNREADABLE, Readability
from gen.models.devices import prediction_precision, within_memory, without_cudnn_attention
from gen.tasks.base import AnyTask, Combines, Vote
from gen.types import Item, Outcome
from gen.utils.console import Counts, log, progress

_SEEDS_APART = 1_000_000_007  # of one job from the next


class Predictor:
    """A task with its model and corpus. Threads may share it, each with a `job` of its own.

    Of several processes, each calls `outcomes` with the same items. Only the main one has the corpus.
    """

    def __init__(
        self,
        task: AnyTask,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        corpus: Corpus | None,
        weights_digest: Callable[[], str] | None = None,
    ) -> None:
        self.task, self.model, self.tokenizer, self.corpus = task, model, tokenizer, corpus
        self.generator = Generator(model, tokenizer, task.config, weights_digest)
        self._readability = Readability(self.generator.encoder.literal, task.config.model)
        self._job_numbers = count()

    def check_readable(self, rows: Iterable[Any]) -> list[int]:
        """Refuse rows that the model cannot read, as training would. If they are few, give their positions."""
        return self._readability.check(row.input_texts().values() for row in rows)

    def items(self, rows: Sequence[Any]) -> list[Item[Any]]:
        return processes.run_on_main(lambda: with_neighbours(self.task, rows, self.corpus))

    def items_to_evaluate(self, rows: Sequence[Any]) -> list[Item[Any]]:
        return processes.run_on_main(lambda: to_evaluate(self.task, rows, self.corpus))

    def predict(self, items: Sequence[Item[Any]], description: str | None = None) -> Predicted:
        with self.job(description, len(items)) as job:
            outcomes = self.outcomes(items, job)
        return Predicted(items, [each.prediction for each in outcomes], [each.evidence for each in outcomes])

    @contextmanager
    def job(self, description: str | None = None, rows: int | None = None, done: int = 0) -> Iterator[Job]:
        """The state of one call. It shows progress if it has a description, and reports its counts at the end."""
        device, choice, total = self.model.device, self.generator.choice, Counts()
        if description:
            log.info(f"Predicting with {choice.name} in {choice.precision} on {device.type}.{choice.remark}")
        seed = self.task.config.seed + done + processes.number() + next(self._job_numbers) * _SEEDS_APART
        with progress(description, rows, "row", done) as bar:
            rng = torch.Generator(device).manual_seed(seed)
            yield (job := Job(lambda rows: bar.update(rows * processes.count()), rng=rng))
        for counts in processes.gathered(lambda: job.counts):
            total.update(counts)
        total.report()

    def outcomes(self, items: Sequence[Item[Any]], job: Job) -> list[Outcome[Any]]:
        def predict(share: Sequence[Item[Any]]) -> list[Outcome[Any]]:
            flags = [self._readability.is_unreadable(item.row.input_texts().values()) for item in share]
            job.counts.add(sum(flags), *UNREADABLE)
            outcomes = self.task.predict(share, self.generator, job)
            return [replace(each, is_unreadable=flag) for each, flag in zip(outcomes, flags, strict=True)]

        is_bf16 = prediction_precision(self.task.config.decoding, self.model) == "bf16"
        with (
            torch.autocast(self.model.device.type, torch.bfloat16, enabled=is_bf16),
            within_memory("Lower lengths.source, or set device=cpu."),
            without_cudnn_attention,
        ):
            return processes.shared(predict, [item.nearest(self.task.config.retrieval.k) for item in items])


class Ensemble(Predictor):
    """Several runs as one. It reads rows as the first does, whose task combines the outcomes of all."""

    def __init__(self, runs: Sequence[Predictor], weights: Sequence[float]) -> None:
        super().__init__(runs[0].task, runs[0].model, runs[0].tokenizer, runs[0].corpus)
        self._runs, self._weights = runs, [weight / sum(weights) for weight in weights]

    def check_readable(self, rows: Iterable[Any]) -> list[int]:
        rows = list(rows)
        return sorted({position for run in self._runs for position in run.check_readable(rows)})

    def outcomes(self, items: Sequence[Item[Any]], job: Job) -> list[Outcome[Any]]:
        task, rows, left_over = self.task, [item.row for item in items], 0
        assert isinstance(task, Combines)

        def advance(rows: int) -> None:
            nonlocal left_over
            whole, left_over = divmod(left_over + rows, len(self._runs))
            job.advance(whole)

        (first, *others), share = self._runs, replace(job, advance=advance)
        by_run = [first.outcomes(items, share), *(run.outcomes(run.items(rows), share) for run in others)]
        configs, combined = [run.task.config for run in self._runs], []
        for row, *outcomes in zip(rows, *by_run, strict=True):
            outcome = task.combine(row, list(map(Vote, self._weights, configs, outcomes)))
            combined.append(replace(outcome, is_unreadable=any(each.is_unreadable for each in outcomes)))
        return combined
