"""Gets a training ready to start: the model with its examples, the number of steps, and an estimate of the time."""

from collections.abc import Callable
from math import ceil, inf
from time import monotonic
from typing import NamedTuple

import torch
from transformers import PreTrainedTokenizerBase, set_seed

from gen.config.choices import Resolved
from gen.config.schema import Config
from gen.datasets.splits import ScoredItems, Splits
from gen.inference.predictor import Predictor
from gen.models import processes
from gen.models.backbone import Backbone
from gen.models.devices import pick_device
from gen.models.families import TrainingSources
from gen.models.loading import load_model
from gen.models.memory import within_memory
from gen.recipe.budget import minutes_for
from gen.tasks.base import AnyTask, Task
from gen.training.arguments import steps_and_evaluations
from gen.training.clock import Deadline
from gen.training.costs import Probe, seconds_to_predict
from gen.training.examples import Examples, store_examples
from gen.training.job import TrainingJob
from gen.training.schedule import Costs, Timing, schedule
from gen.training.scoring import trial_rows
from gen.training.trainable import SAVING_MEMORY, prepared
from gen.utils.console import log
from gen.utils.sequences import LazySequence

_FEW_STEPS = 20  # timing would add a large part to so short a training
_MOST_REVISION = 4  # times the planned steps
_OVER_BUDGET = 1.2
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
    """The model with its examples. Every process makes one, and the main process reads the rows and times the steps."""

    def __init__(
        self, task: AnyTask, tokenizer: PreTrainedTokenizerBase, job: TrainingJob, scored: ScoredItems
    ) -> None:
        self.config: Config = task.config
        self.dev_items = scored.get("dev", [])
        self._job = job
        self._scored = scored
        config = self.config
        set_seed(config.seed)
        backbone = Backbone(load_model(config.model, tokenizer, config, config.training.dropout), tokenizer)
        self.predictor = Predictor(task, backbone, None)
        if task.implements(Task.warm_start):
            self.predictor = self._warm_started(self.predictor)
        task = self.predictor.task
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
        backbone.family.prepare_for_training(backbone.model, sources, config)
        self.model = prepared(backbone.model, config.training)

    def schedule(self, *, must_measure: bool = False, done: int = 0) -> Schedule:
        """Time a few steps, choose their number if it is open, and estimate. `done` steps are in a checkpoint."""
        return processes.run_on_main(lambda: self._schedule(must_measure, done))

    def deadline(self, planned: Schedule, store: Callable[[Config], object]) -> Deadline | None:
        """Return what lets the steps follow the clock, if they may. `store` gets the config after each revision."""
        config = planned.resolved.config
        if not (planned.most_steps and (costs := planned.costs) and (steps := config.training.max_steps)):
            return None
        now = monotonic()
        left = self._seconds_left()

        def keep(steps: int) -> None:
            store(config.updated({"training.max_steps": steps}))

        def measured_end() -> float:
            # A half-trained model writes texts that are too long, and its run may get another engine.
            items = [] if config.generates else max(self._scored.values(), key=len, default=[])
            scoring = seconds_to_predict(self.predictor, items, self._scored_rows())
            return now + costs._replace(scoring=scoring or costs.scoring).for_training(left)

        return Deadline(steps, planned.most_steps, costs.step, now + costs.for_training(left), measured_end, keep)

    def _warm_started(self, predictor: Predictor) -> Predictor:
        """Let the task fit what it can to the frozen model. The other processes get the main one's weights later."""
        torch.nn.Module.to(predictor.model, pick_device(self.config.device))
        task = predictor.task
        items = self._job.splits.training_items() if processes.is_main() else ()
        with predictor.generator.predicting(), within_memory(SAVING_MEMORY):
            fitted = task.warm_start(items, predictor.generator, len(self.dev_items))
        return Predictor(task.replaced(fitted=processes.broadcast(fitted)), predictor.generator.backbone, None)

    def _schedule(self, must_measure: bool, done: int) -> Schedule:
        resolved = self._job.resolved
        count = len(self.examples.all)
        is_open = not (self._has_fixed_length() or self._job.has_begun)
        steps, _ = steps_and_evaluations(self.config.training, count)
        if not (is_open or must_measure or steps - done > _FEW_STEPS):
            return Schedule(resolved)
        with within_memory(SAVING_MEMORY):
            probe = Probe(self.predictor, self.objective, self.examples)
            costs = probe.costs(len(self._job.splits.training_items()), len(self.dev_items), self._scored_rows())
        most_steps = None
        if is_open:
            timing = Timing(self.config, count, bool(self.dev), costs, self._seconds_left())
            resolved = resolved.with_proposals(schedule(timing))
            training = resolved.config.training
            if timing.seconds < inf and training.lr_scheduler_type == "warmup_stable_decay" and training.max_steps:
                most_steps = min(timing.most_steps, _MOST_REVISION * training.max_steps)
        return Schedule(resolved, costs, self._estimate(resolved.config, costs, done), most_steps)

    def _has_fixed_length(self) -> bool:
        given = self._job.resolved.given
        training = given.training
        has_epochs_alone = given.has_set("training.epochs") and not (training.minutes and training.epochs)
        return bool(training.max_steps) or has_epochs_alone

    def _estimate(self, config: Config, costs: Costs, done: int) -> Estimate:
        budget = self._job.budget
        steps, every = steps_and_evaluations(config.training, len(self.examples.all))
        evaluations = ceil((steps - done) / every) if every else 0
        spent = monotonic() - budget.started
        seconds = spent + (steps - done) * costs.step + evaluations * costs.evaluation + costs.ending
        minutes = config.training.minutes
        if minutes and seconds > _OVER_BUDGET * 60 * minutes * budget.fraction:
            cause = "Loading and scoring need most of it: give fewer dev and test rows"
            if self._has_fixed_length():
                cause = "training.max_steps takes precedence"
            log.warning(f"This will take longer than training.minutes. {cause}.")
        gigabytes = costs.gigabytes * (1 if pick_device(config.device) == "cuda" else _HEAP_GROWTH)
        return Estimate(float(f"{seconds / 60:.3g}"), round(gigabytes, 1))

    def _scored_rows(self) -> int:
        again = trial_rows(self.predictor, len(self.dev_items)) // 2  # which int8 reads faster
        return sum(map(len, self._scored.values())) + self._job.budget.later_rows + again

    def _seconds_left(self) -> float:
        budget = self._job.budget
        minutes = minutes_for(self._job.resolved.given, pick_device(self.config.device))
        return budget.started + 60 * budget.fraction * minutes - monotonic()
