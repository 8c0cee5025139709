"""Turns rows into predictions with a loaded model, and loads the model of a run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any, Self

from gen.config.schema import Config
from gen.corpus.corpus import Corpus
from gen.corpus.stored import load_corpus
from gen.datasets.items import to_evaluate, with_neighbours
from gen.decoding.engines.converted import cached_backbone
from gen.decoding.generator import Generator, Job
from gen.errors import GenError
from gen.inference.evaluation import Predicted
from gen.inference.export_folder import ExportFolder
from gen.inference.review import Reviewer
from gen.inference.run_folder import RunFolder
from gen.models import processes
from gen.models.backbone import Backbone, Saved
from gen.models.coverage import UNREADABLE, Readability
from gen.models.described import exported_backbone
from gen.models.memory import last_resort, within_memory
from gen.tasks.base import AnyTask, Ranks, Retrieves, Task, Vote
from gen.types import Item, Outcome
from gen.utils.console import Counts, log, progress
from gen.utils.extras import require_training

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

_SEED_STRIDE = 1_000_000_007  # the distance between the seeds of two consecutive jobs
# Truncation is counted where it happens, with the setting that caused it.
_WARNING_MESSAGES = {
    "blank": "[is|are] blank, and [has|have] an empty prediction with the warning `blank`.",
    "unsupported": "[has|have] the warning `unsupported`: the model wrote a name or number that the source lacks.",
    "unreadable": UNREADABLE[1],
}


class Predictor:
    """Predicts with a task, its model and its corpus.

    Threads may share a predictor if each uses its own `job`. With several processes, every process calls `outcomes`
    with the same items, and only the main one has the corpus.
    """

    def __init__(self, task: AnyTask, backbone: Backbone, corpus: Corpus | None) -> None:
        self.task = task
        self.corpus = corpus
        self.generator = _generator(backbone, task)
        self._readability = Readability(self.generator.encoder.literal, task.config.model)
        self._job_numbers = count()
        self._reviewer = Reviewer.of([task])

    @property
    def model(self) -> PreTrainedModel:
        return self.generator.backbone.model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self.generator.backbone.tokenizer

    @property
    def review_threshold(self) -> float | None:
        """The lowest confidence that needs no review. It is None without review, or if every row needs it."""
        return self._reviewer.threshold if self._reviewer else None

    def varied(self, alternatives: int, decoding: Mapping[str, Any]) -> Self:
        """Return a predictor with the same weights that gives `alternatives`, or has other `decoding` settings."""
        task = self.task
        config = self.task.config
        if unused := [key for key in decoding if not (config.generates or key in task.decoding_keys)]:
            raise GenError(f"decoding.{unused[0]}: the task {config.task} does not have this. Leave it out.")
        if alternatives and not isinstance(task, Ranks):
            raise GenError(f"the task {config.task} has no alternatives. Ask for none.")
        values = task.ranking_settings(alternatives) if alternatives and isinstance(task, Ranks) else {}
        varied = config.updated(values | {f"decoding.{key}": value for key, value in decoding.items()})
        return self if varied == config else self.for_task(task.replaced(config=varied))

    def for_task(self, task: AnyTask) -> Self:
        """Return a predictor with the same weights, for a task with other settings or measurements."""
        varied = copy(self)
        varied.task = task
        varied.generator = _generator(self.generator.backbone.twin(), task)
        return varied

    def warm_up(self) -> None:
        """Predict one dummy row, so that the first real row does not wait for one-time setup."""
        self._log_engine()
        if self._reviewer and self._reviewer.reason:
            log.warning(f"Every row will need review, because {self._reviewer.reason}")
        row = self.task.row_type.model_validate(dict.fromkeys(self.task.row_type.input_fields, "1"))
        with self.job(counts=Counts()) as job:
            self.outcomes([Item(row)], job)

    def check_readable(self, rows: Iterable[Any]) -> list[int]:
        """Return the positions of rows that the model cannot read. If they are many, refuse as training would."""
        return self._readability.check(row.input_texts().values() for row in rows)

    def may_lose_words(self, rows: Iterable[Any]) -> bool:
        """Tell whether a generated text may lack a word of its row, and so get the warning `unreadable`."""
        texts = (row.input_texts().values() for row in rows)
        return self.task.config.steers_text and any(map(self._readability.has_unknown_letter, texts))

    def items(self, rows: Sequence[Any]) -> list[Item[Any]]:
        """Return the rows with their retrieved neighbours."""
        return processes.run_on_main(lambda: with_neighbours(self.task, rows, self.corpus))

    def items_to_evaluate(self, rows: Sequence[Any]) -> list[Item[Any]]:
        """Return gold rows with the neighbours that an evaluation uses."""
        return processes.run_on_main(lambda: to_evaluate(self.task, rows, self.corpus))

    def predict(self, items: Sequence[Item[Any]], description: str | None = None, diagnoses: bool = False) -> Predicted:
        """Predict all items in one job, and return the predictions with their evidence."""
        with self.job(description, len(items)) as job:
            outcomes = self.outcomes(items, replace(job, diagnoses=diagnoses))
        return Predicted.of(items, outcomes)

    @contextmanager
    def job(
        self, description: str | None = None, rows: int | None = None, done: int = 0, counts: Counts | None = None
    ) -> Iterator[Job]:
        """Yield the state of one call: its progress, counts and random generator.

        A progress bar is shown if there is a `description`. At the end, the job's counts are added to `counts` if that
        is given, and logged otherwise.
        """
        total = counts or Counts()
        if description:
            self._log_engine()
        seed = self.task.config.seed + done + processes.number() + next(self._job_numbers) * _SEED_STRIDE
        job = Job(rng=self._rng(seed))
        with ExitStack() as stack:
            if description:  # even a hidden bar takes a tenth of a millisecond
                bar = stack.enter_context(progress(description, rows, "row", done))
                job = replace(job, advance=lambda finished: bar.update(finished * processes.count()))
            yield job
        for process_counts in processes.gathered(lambda: job.counts):
            total.update(process_counts)
        if not counts:
            total.report()

    def outcomes(self, items: Sequence[Item[Any]], job: Job) -> list[Outcome[Any]]:
        """Return an outcome for each item, in order. A blank row gets an empty prediction without the model."""
        are_blank = [item.row.is_blank() for item in items]
        filled = [item for item, is_blank in zip(items, are_blank, strict=True) if not is_blank]
        predicted = iter(self._model_outcomes(filled, job) if filled else ())
        confidence = 0.0 if self.task.implements(Task.confidence) else None
        blank = Outcome(self.task.blank_prediction(), "", warnings=frozenset({"blank"}), confidence=confidence)
        outcomes = [blank if is_blank else next(predicted) for is_blank in are_blank]
        if processes.is_main():
            job.advance(sum(are_blank) // processes.count())
            for warning, message in _WARNING_MESSAGES.items():
                job.counts.add(sum(warning in outcome.warnings for outcome in outcomes), "row[|s]", message)
        return self._reviewed(items, outcomes, job)

    def _reviewed(self, items: Sequence[Item[Any]], outcomes: list[Outcome[Any]], job: Job) -> list[Outcome[Any]]:
        """Mark the outcomes that need review, if the config asks for that."""
        reviewer = self._reviewer
        if reviewer is None:
            return outcomes
        marked = [reviewer.marked(self.task, item.row, outcome) for item, outcome in zip(items, outcomes, strict=True)]
        if processes.is_main():
            ending = f", because {reviewer.reason}" if reviewer.reason else "."
            count = sum(bool(outcome.needs_review) for outcome in marked)
            words = f"[needs|need] review{ending}"
            job.counts.add(count, "row[|s]", words, of=len(marked), warns=bool(reviewer.reason))
        return marked

    def _model_outcomes(self, items: Sequence[Item[Any]], job: Job) -> list[Outcome[Any]]:
        """Run the model on items that are not blank. Each process predicts one shard of them."""

        def predict(shard: Sequence[Item[Any]]) -> list[Outcome[Any]]:
            outcomes = self.task.predict(shard, self.generator, job)
            for index, item in enumerate(shard):
                if self._readability.is_unreadable(item.row.input_texts().values()):
                    outcomes[index] = outcomes[index].with_warnings(["unreadable"])
            return outcomes

        remedy = f"Lower lengths.source, or {last_resort(self.generator.backbone.device)}."
        with self.generator.predicting(), within_memory(remedy):
            return processes.shared(predict, [item.nearest(self.task.config.retrieval.k) for item in items])

    def _log_engine(self) -> None:
        choice = self.generator.choice
        device = self.generator.backbone.device
        log.info(f"Predicting with {choice.name} in {choice.precision} on {device}.{choice.remark}")

    def _rng(self, seed: int) -> torch.Generator | None:
        """Return a seeded random generator, or None if decoding does not sample."""
        if not self._samples():
            return None
        _ = self.generator.choice  # an export refuses to sample, and may have no torch
        import torch

        return torch.Generator(self.model.device).manual_seed(seed)

    def _samples(self) -> bool:
        return bool(self.task.config.decoding.do_sample)


class Ensemble(Predictor):
    """Predicts with several runs as one. The first run reads the rows, and its task combines all outcomes."""

    def __init__(self, runs: Sequence[Predictor], weights: Sequence[float]) -> None:
        vars(self).update(vars(runs[0]))
        self._runs = runs
        self._weights = [weight / sum(weights) for weight in weights]
        self._reviewer = Reviewer.of([run.task for run in runs], self._weights)

    def varied(self, alternatives: int, decoding: Mapping[str, Any]) -> Self:
        runs = [run.varied(alternatives, decoding) for run in self._runs]
        return self if runs == list(self._runs) else type(self)(runs, self._weights)

    def _samples(self) -> bool:
        return any(run._samples() for run in self._runs)

    def check_readable(self, rows: Iterable[Any]) -> list[int]:
        rows = list(rows)
        return sorted({position for run in self._runs for position in run.check_readable(rows)})

    def may_lose_words(self, rows: Iterable[Any]) -> bool:
        rows = list(rows)
        return any(run.may_lose_words(rows) for run in self._runs)

    def _model_outcomes(self, items: Sequence[Item[Any]], job: Job) -> list[Outcome[Any]]:
        task = self.task
        rows = [item.row for item in items]
        first, *others = self._runs
        run_job = job.in_steps(1, len(self._runs))
        by_run = [first._model_outcomes(items, run_job)]
        by_run += (run._model_outcomes(run.items(rows), run_job) for run in others)
        tasks = [run.task for run in self._runs]
        combined = []
        for row, *outcomes in zip(rows, *by_run, strict=True):
            outcome = task.combine(row, list(map(Vote, self._weights, tasks, outcomes)))
            # Whether a text is supported depends on the text that won, so the task decides that warning.
            input_warnings = {warning for run_outcome in outcomes for warning in run_outcome.warnings - {"unsupported"}}
            combined.append(outcome.with_warnings(input_warnings))
        return combined


def _generator(backbone: Backbone, task: AnyTask) -> Generator:
    return Generator(backbone, task.config, allows_int8=bool(task.measurements.allow_int8))


def load_predictor(run: RunFolder, task: AnyTask) -> Predictor:
    """Load the model of a run, and its corpus if the task retrieves."""
    corpus = load_corpus(run.index, task.config) if isinstance(task, Retrieves) and processes.is_main() else None
    return Predictor(task, load_backbone(run, task.config), corpus)


def load_backbone(run: RunFolder, config: Config) -> Backbone:
    """Open the model of a run or of an export. torch, which takes seconds, is imported only if it is needed."""
    if isinstance(run, ExportFolder):
        return exported_backbone(Saved(run.path.absolute(), run.weights_digest), run.export)
    require_training(f"the run {run.path}", "Or use an export of it, which `gen export` writes.")
    absolute = RunFolder(run.path.absolute())  # the torch model may be loaded much later, from another folder
    saved = Saved(absolute.path, absolute.weights_digest)
    found = cached_backbone(saved, config, lambda: load_torch_backbone(absolute, config))
    return found or load_torch_backbone(run, config)


def load_torch_backbone(run: RunFolder, config: Config) -> Backbone:
    """Load the model and the tokenizer of a run with transformers."""
    from gen.models.devices import pick_device
    from gen.models.loading import load_model, load_tokenizer

    device = pick_device(config.device)
    tokenizer = load_tokenizer(run.path, config)
    saved = Saved(run.path.absolute(), RunFolder(run.path.absolute()).weights_digest)
    return Backbone(load_model(run.path, tokenizer, config, device=device), tokenizer, saved)
