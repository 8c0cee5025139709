"""Prepares a training: loads the model and its examples, chooses the number of steps, and estimates the time."""

from collections.abc import Callable
from math import ceil, inf
from random import Random
from time import monotonic
from typing import Any, NamedTuple

from transformers import PreTrainedTokenizerBase, set_seed

from gen.config.choices import Resolved
from gen.config.schema import Config
from gen.datasets.splits import ScoredItems, Splits
from gen.inference.predictor import Predictor
from gen.models import processes
from gen.models.backbone import Backbone
from gen.models.devices import pick_device, without_cudnn_attention
from gen.models.families import TrainingSources
from gen.models.loading import load_model
from gen.models.memory import within_memory
from gen.recipe.budget import steps_per_epoch
from gen.tasks.base import AnyTask
from gen.training.arguments import steps_and_evaluations
from gen.training.clock import Deadline
from gen.training.costs import Probe, seconds_to_predict
from gen.training.examples import Examples, store_examples, trained_items
from gen.training.head_start import HeadStart
from gen.training.job import TrainingJob
from gen.training.schedule import Costs, Timing, schedule
from gen.training.scoring import fits_trial, trial_rows
from gen.training.trainable import SAVING_MEMORY, cache_bytes, cached_saving, prepared
from gen.types import Item
from gen.utils.console import log
from gen.utils.sequences import LazySequence

_FEW_STEPS = 20  # timing would add a large part to so short a training
_MOST_REVISION = 4  # times the planned steps
_OVER_BUDGET = 1.1
_TOLERANCE = 0.04  # the fraction of the budget by which the steps may take longer than planned
# The part of the scoring time that generated text gets if the trial of int8 does not fit. Its reranker needs few rows.
_SCORING_WITHOUT_TRIAL = 0.55
_BLENDING_TIME = 0.08  # the fraction of the budget for choosing `training.start_weight`
_BLENDING_PASSES = 2
_FEWEST_BLENDING_ROWS = 32
_HEAP_GROWTH = 1.35  # from the few timed steps to many, whose tensors have other sizes


class Estimate(NamedTuple):
    minutes: float
    memory_gb: float


class Schedule(NamedTuple):
    """What timing a few steps has decided. The last three fields are None if no step was timed."""

    resolved: Resolved  # with the number of steps, which is how the run stores it
    costs: Costs | None = None
    estimate: Estimate | None = None
    most_steps: int | None = None  # up to which the number of steps may follow the clock


def fitted_task(splits: Splits) -> AnyTask:
    """Return the task with what it learns from the training rows, and from any other rows that it retrieves from."""
    task = splits.task
    if not task.fitted_type:
        return task
    task = task.replaced(fitted=task.fit(splits.training_items()))
    if splits.corpus and task.config.retrieval.corpus:
        return task.replaced(fitted=task.extended(splits.corpus.documents))
    return task


class Plan:
    """The model with its examples. Every process makes one, and the main process reads the rows and times the steps.

    Args:
        task: the task, with what it has fitted to the rows.
        tokenizer: the model's tokenizer.
        job: the training.
        scored: the dev and test items.
        whole_split: the name of a split that must be scored whole, however long that takes.
        is_dry_run: whether the plan is only reported, so that no head needs to be fitted.
    """

    def __init__(
        self,
        task: AnyTask,
        tokenizer: PreTrainedTokenizerBase,
        job: TrainingJob,
        scored: ScoredItems,
        *,
        whole_split: str | None = None,
        is_dry_run: bool = False,
    ) -> None:
        self.config: Config = task.config
        self.dev_items = scored.get("dev", [])
        self._job = job
        self._scored = scored
        self._whole_split = whole_split
        self._is_dry_run = is_dry_run
        config = self.config
        set_seed(config.seed)
        backbone = Backbone(load_model(config.model, tokenizer, config, config.training.dropout), tokenizer)
        self.predictor = Predictor(task, backbone, None)
        self._head = HeadStart(self.predictor, len(self.dev_items)) if backbone.traits.head else None
        generator = self.predictor.generator
        self.objective = task.objective(generator)
        folder = processes.run_on_main(lambda: store_examples(job.splits, self.objective, generator, task))
        self.examples = Examples(folder, self.objective)
        for items in scored.values():
            self.predictor.check_readable(item.row for item in items)
        self.dev = processes.run_on_main(
            lambda: list(self.objective.examples(self.dev_items, "dev")) if self.dev_items else []
        )
        sources = TrainingSources(
            ids=LazySequence(self.examples.all, self.objective.source_ids),
            mean_length=self.examples.lengths.mean(),
            written_tokens=lambda: self.objective.written_tokens(self.examples.all),
        )
        with without_cudnn_attention:
            backbone.family.prepare_for_training(backbone.model, sources, config)
        self.model = prepared(backbone.model, config.training)

    def schedule(self, *, done: int = 0) -> Schedule:
        """Time a few steps, fit a new head, choose the number of steps if it is open, and estimate.

        `done` steps are in a checkpoint.
        """
        planned = processes.run_on_main(lambda: self._schedule(done))
        task = self.predictor.task
        self.predictor.task = task.replaced(fitted=processes.broadcast(task.fitted)) if self._head else task
        if self._head and not self._is_dry_run and (frozen := self._head.frozen_layers()):
            steps, _ = steps_and_evaluations(planned.resolved.config.training, len(self.examples.all))
            frozen.keeps_training_rows = steps > self._steps_per_epoch
        return planned

    def blending_items(self, planned: Schedule) -> list[Item[Any]]:
        """Return the dev items on which `training.start_weight` is chosen. They are as many as the time allows."""
        count = self._blending_rows(planned.costs.row) if planned.costs else len(self.dev_items)
        return Random(0).sample(self.dev_items, count)

    def deadline(self, planned: Schedule, store: Callable[[Config], object]) -> Deadline | None:
        """Return the deadline by which the steps are revised, or None if their number is fixed.

        `store` gets the config after each revision.
        """
        config = planned.resolved.config
        if not (planned.most_steps and (costs := planned.costs) and (steps := config.training.max_steps)):
            return None
        now = monotonic()
        left = self._job.seconds_left()

        def store_steps(steps: int) -> None:
            store(config.updated({"training.max_steps": steps}))

        def measured_end() -> float:
            # A half-trained model writes texts that are too long, and its run may get another engine.
            items = [] if config.generates else max(self._scored.values(), key=len, default=[])
            # With a large dev or test, the time for scoring is fixed, and only the number of scored rows changes.
            if costs.scoring >= self._job.scoring_seconds() and not self._whole_split:
                items = []
            scoring = seconds_to_predict(self.predictor, items, self._scored_rows())
            return now + costs._replace(scoring=self._capped(scoring) if scoring else costs.scoring).for_training(left)

        ends = now + costs.for_training(left)
        tolerance = _TOLERANCE * self._job.seconds()
        return Deadline(
            steps,
            planned.most_steps,
            costs.step,
            ends,
            measured_end,
            store_steps,
            costs.pace(self._steps_per_epoch),
            tolerance,
        )

    def _schedule(self, done: int) -> Schedule:
        resolved = self._job.resolved
        count = len(self.examples.all)
        is_open = not (self._has_fixed_length() or self._job.has_begun)
        steps, _ = steps_and_evaluations(self.config.training, count)
        costs = self._costs() if is_open or self._is_dry_run or steps - done > _FEW_STEPS else None
        if self._head and costs and is_open:
            resolved = resolved.with_replaced(self._head.in_time(resolved, self._job.seconds_left(), costs.forward))
        fitted_examples = self._fit_head(resolved.config)
        if not costs:
            return Schedule(resolved)
        costs = costs._replace(cached_at_start=fitted_examples / count)
        first_fit = fitted_examples * costs.forward if self._is_dry_run else 0  # seconds that are still to come
        most_steps = None
        if is_open:
            may_stop_early = not resolved.given.has_set("training.epochs")
            seconds = self._job.seconds_left() - first_fit
            timing = Timing(self.config, count, bool(self.dev), costs, seconds, may_stop_early)
            resolved = resolved.with_proposals(schedule(timing))
            training = resolved.config.training
            if timing.seconds < inf and training.lr_scheduler_type == "warmup_stable_decay" and training.max_steps:
                most_steps = min(timing.most_steps, _MOST_REVISION * training.max_steps)
        return Schedule(resolved, costs, self._estimate(resolved.config, costs, done, first_fit), most_steps)

    def _costs(self) -> Costs:
        """Time a few steps, and return the costs with the time that scoring and blending may take."""
        with within_memory(SAVING_MEMORY):
            probe = Probe(self.predictor, self.objective, self.examples)
            costs = probe.costs(len(trained_items(self._job.splits)), len(self.dev_items), self._scored_rows())
        blending = _BLENDING_PASSES * costs.row * self._blending_rows(costs.row)
        saving = cached_saving(self.predictor.model, self.config.training, self.examples.lengths.sum())
        return costs._replace(scoring=self._capped(costs.scoring), blending=blending, cached_saving=saving)

    def _capped(self, scoring: float) -> float:
        """Return the seconds for scoring, given those for all rows. Beyond a limit, only a sample is scored."""
        whole_rows = len(self._scored.get(self._whole_split or "", ())) + self._job.budget.later_rows
        whole = scoring * whole_rows / max(self._scored_rows(), 1)
        limit = self._job.scoring_seconds()
        if self.config.generates and not fits_trial(scoring / max(self._scored_rows(), 1), limit):
            limit *= _SCORING_WITHOUT_TRIAL
        return whole + min(scoring - whole, limit)

    def _blending_rows(self, row_seconds: float) -> int:
        if not self.config.training.head or self.config.training.start_weight is not None:
            return 0
        affordable = _BLENDING_TIME * self._job.seconds() / _BLENDING_PASSES / max(row_seconds, 1e-9)
        return int(min(max(affordable, _FEWEST_BLENDING_ROWS), len(self.dev_items)))

    @property
    def _steps_per_epoch(self) -> int:
        return steps_per_epoch(self.config.training, len(self.examples.all))

    def _fit_head(self, config: Config) -> int:
        """Fit a new head, unless this is a dry run. Return the number of examples that this needs."""
        if not self._head:
            return 0
        count = self._head.examples_needed(config, len(self.examples.all))
        if not self._is_dry_run:
            fitted = self._head.fit(config, trained_items(self._job.splits), self.objective, self.examples.all)
            self.predictor.task = self.predictor.task.replaced(fitted=fitted)
        return count

    def _has_fixed_length(self) -> bool:
        given = self._job.resolved.given
        training = given.training
        has_epochs_alone = given.has_set("training.epochs") and not (training.minutes and training.epochs)
        return bool(training.max_steps) or has_epochs_alone

    def _estimate(self, config: Config, costs: Costs, done: int, first_fit: float) -> Estimate:
        budget = self._job.budget
        steps, every = steps_and_evaluations(config.training, len(self.examples.all))
        evaluations = ceil((steps - done) / every) if every else 0
        spent = monotonic() - budget.started
        work = costs.pace(self._steps_per_epoch).work(steps - done)
        seconds = spent + first_fit + work * costs.step + evaluations * costs.evaluation + costs.ending
        minutes = config.training.minutes
        if minutes and seconds > _OVER_BUDGET * 60 * minutes * budget.fraction:
            cause = "Loading and scoring need most of it"
            if self._has_fixed_length():
                cause = "training.max_steps takes precedence"
            log.warning(f"This will take longer than training.minutes. {cause}.")
        gigabytes = costs.gigabytes * (1 if pick_device(config.device) == "cuda" else _HEAP_GROWTH)
        if costs.cached_saving and steps > self._steps_per_epoch:
            gigabytes += cache_bytes(self.predictor.model, self.examples.lengths.sum()) / 1e9
        return Estimate(float(f"{seconds / 60:.3g}"), round(gigabytes, 1))

    def _scored_rows(self) -> int:
        again = trial_rows(self.predictor, len(self.dev_items)) // 2  # which int8 reads faster
        return sum(map(len, self._scored.values())) + self._job.budget.later_rows + again
