"""From the given config to a training that is ready to start, with all its settings and an estimate."""

import reprlib
from collections.abc import Callable, Sequence
from math import ceil, inf
from random import Random
from time import monotonic
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase, set_seed

from gen.config.schema import Config
from gen.copying import CopyingModel
from gen.datasets.splits import ScoredItems, Splits
from gen.errors import GenError
from gen.inference.predictor import Predictor
from gen.inference.run_folder import RunFolder
from gen.models import processes
from gen.models.backbone import Backbone
from gen.models.devices import pick_device
from gen.models.loading import copies, load_model, load_model_config, load_tokenizer
from gen.models.memory import within_memory
from gen.models.tokenization import whitespace_rules
from gen.models.vocabulary import missing_characters, whitespace_for
from gen.tasks.base import AnyTask, Extends, Fits
from gen.tasks.registry import task_for
from gen.tasks.rows import Row
from gen.training.arguments import steps_and_evaluations
from gen.training.clock import Deadline
from gen.training.costs import Probe, seconds_to_predict
from gen.training.examples import Examples, store_examples
from gen.training.recipe.choices import PlannedSplits
from gen.training.recipe.rules import MODEL_RULES, schedule
from gen.training.recipe.situation import Costs, Situation, Timing, minutes_for
from gen.training.scoring import trial_rows
from gen.training.trainable import SAVING_MEMORY, prepared
from gen.utils.console import counted, log
from gen.utils.extras import require

_STANDARDISING_EXAMPLES, _STANDARDISING_TOKENS = 64, 3000  # whichever is reached first
_FEW_STEPS = 20  # to measure would add a good part of their time
_MOST_REVISION = 4  # times the planned steps
_OVER_BUDGET = 1.2
_HEAP_GROWTH = 1.35  # from the few measured steps to many, whose tensors have other sizes


class Estimate(NamedTuple):
    minutes: float
    memory_gb: float


def resolved_config(splits: PlannedSplits) -> Config:
    """The config with all that the rows, the model and the device decide. Only the schedule is still open."""
    rows = splits.rows.train
    config = task_for(splits.config).resolved(rows)
    if (earlier := RunFolder(config.model)).exists():
        earlier.check_finished()
    model = load_model_config(config.model, config)
    if config.training.lora.r:
        require("peft", "training.lora")
        if copies(model):
            raise GenError(
                f"training.lora: {config.model} gets a new decoder, which is trained whole. Remove the setting."
            )
    config = _with_tokenization(config, rows) if config.generates else config

    def situation() -> Situation:
        return Situation(config, rows, model, load_tokenizer(config.model, config), splits.has_dev, splits.budget.share)

    splits.recipe.follow(MODEL_RULES, situation)
    return splits.recipe.applied(config)


def trainable_task(config: Config, splits: Splits) -> AnyTask:
    """The task, with what it fits to the training rows and to the others that it retrieves from."""
    if added := config.tokenizer.added_characters:
        log.info(
            f"The tokenizer of {config.model} gets {counted(len(added), 'new character[|s]')}: {reprlib.repr(added)}."
        )
    if isinstance(task := task_for(config), Fits):
        task.fitted = task.fit(splits.training_items())
        if isinstance(task, Extends) and splits.corpus and config.retrieval.corpus:
            task.fitted = task.extended(splits.corpus.documents)
    return task


class Plan:
    """The model with its examples. Every process makes one, and the main one reads, measures and chooses."""

    def __init__(
        self, task: AnyTask, tokenizer: PreTrainedTokenizerBase, splits: PlannedSplits, scored: ScoredItems
    ) -> None:
        config, self._splits, self._scored, self.dev_items = task.config, splits, scored, scored.get("dev", [])
        set_seed(config.seed)
        self.predictor = Predictor(
            task, Backbone(load_model(config.model, tokenizer, config, config.training.dropout), tokenizer), None
        )
        self.objective = objective = task.objective(generator := self.predictor.generator)
        self.examples = Examples(
            processes.run_on_main(lambda: store_examples(splits, objective, generator, task)), objective
        )
        for items in scored.values():
            self.predictor.check_readable(item.row for item in items)
        self.dev = processes.run_on_main(
            lambda: list(objective.examples(self.dev_items, "dev")) if self.dev_items else []
        )
        if isinstance(model := self.predictor.model, CopyingModel):
            model.extend_vocabulary(objective.written_tokens(self.examples.all))
            if config.training.standardise_encoder:
                enough = min(_STANDARDISING_EXAMPLES, ceil(_STANDARDISING_TOKENS / self.examples.lengths.mean()))
                sample = Random(config.seed).sample(self.examples.all, min(len(self.examples.all), enough))
                model.fit_standardisation(map(objective.source_ids, sample))
        self.model = prepared(model, config.training)
        self.costs: Costs | None = None
        self.estimate: Estimate | None = None
        self._most_steps: int | None = None

    @property
    def config(self) -> Config:
        config: Config = self.predictor.task.config
        return config

    def settle(self, *, must_measure: bool = False, done: int = 0) -> None:
        """Measure some steps, choose the schedule and estimate. `done` steps are in a checkpoint."""
        config, self.costs, self.estimate, self._most_steps = processes.run_on_main(
            lambda: self._settled(must_measure, done)
        )
        self.predictor.task.config = config

    def deadline(self, store: Callable[[Config], object]) -> Deadline | None:
        """What lets the steps follow the clock, if they may."""
        if not (self._most_steps and (costs := self.costs) and (steps := self.config.training.max_steps)):
            return None
        now, left = monotonic(), self._seconds_left()

        def keep(steps: int) -> None:
            store(self.config.with_values("training", max_steps=steps))

        def measured_end() -> float:
            # A writer that is half trained rambles, and its run may get another engine.
            items = [] if self.config.generates else max(self._scored.values(), key=len, default=[])
            scoring = seconds_to_predict(self.predictor, items, self._scored_rows())
            return now + costs._replace(scoring=scoring or costs.scoring).for_training(left)

        return Deadline(steps, self._most_steps, costs.step, now + costs.for_training(left), measured_end, keep)

    def _settled(self, must_measure: bool, done: int) -> tuple[Config, Costs | None, Estimate | None, int | None]:
        config, splits, count, most_steps = self.config, self._splits, len(self.examples.all), None
        training, recipe = config.training, splits.recipe
        is_fixed = training.max_steps or (
            config.has_set("training.epochs") and not (training.minutes and training.epochs)
        )
        is_open = not (is_fixed or recipe.is_stored)
        if not (is_open or must_measure or steps_and_evaluations(training, count)[0] - done > _FEW_STEPS):
            return config, None, None, None
        with within_memory(SAVING_MEMORY):
            probe = Probe(self.predictor, self.objective, self.examples)
            costs = probe.costs(len(splits.training_items()), len(self.dev_items), self._scored_rows())
        if is_open:
            timing = Timing(config, count, bool(self.dev), costs, self._seconds_left())
            recipe.follow([schedule], lambda: timing)
            config = recipe.applied(config)
            if (
                timing.seconds < inf
                and config.training.lr_scheduler_type == "warmup_stable_decay"
                and config.training.max_steps
            ):
                most_steps = ceil(min(timing.most_steps, _MOST_REVISION * config.training.max_steps))
        steps, every = steps_and_evaluations(config.training, count)
        evaluations = ceil((steps - done) / every) if every else 0
        seconds = (
            monotonic()
            - splits.budget.started
            + (steps - done) * costs.step
            + evaluations * costs.evaluation
            + costs.ending
        )
        if training.minutes and seconds > _OVER_BUDGET * 60 * training.minutes * splits.budget.share:
            remedy = (
                "training.max_steps comes first"
                if is_fixed
                else "Loading and scoring need most of it: give fewer dev and test rows"
            )
            log.warning(f"This will take longer than training.minutes. {remedy}.")
        gigabytes = costs.gigabytes * (1 if pick_device(config.device) == "cuda" else _HEAP_GROWTH)
        return config, costs, Estimate(float(f"{seconds / 60:.3g}"), round(gigabytes, 1)), most_steps

    def _scored_rows(self) -> int:
        again = trial_rows(self.predictor, len(self.dev_items)) // 2  # which int8 reads faster
        return sum(map(len, self._scored.values())) + self._splits.budget.later_rows + again

    def _seconds_left(self) -> float:
        budget, given = self._splits.budget, self._splits.task.config
        return budget.started + 60 * budget.share * minutes_for(given, pick_device(given.device)) - monotonic()


def _with_tokenization(config: Config, rows: Sequence[Row]) -> Config:
    """The config with a `tokenizer` section under which the targets come back whole."""
    if config.tokenizer.whitespace is None:
        config = config.with_values("tokenizer", whitespace=whitespace_for(row.gold_text() for row in rows))
    if config.tokenizer.added_characters is not None:
        return config
    (as_source, as_target), tokenizer = whitespace_rules(config), load_tokenizer(config.model, config)
    sources = (as_source(text) for row in rows for text in row.input_texts().values())
    missing = missing_characters(tokenizer, sources, (as_target(row.gold_text()) for row in rows))
    return config.with_values("tokenizer", added_characters=missing)
