"""Chooses the number of steps and evaluations, after a few steps have been timed."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from gen.config.choices import Choice
from gen.config.schema import Config
from gen.recipe.budget import CPU_MINUTES, most_epochs, steps_per_epoch
from gen.recipe.context import Choices

_EVALUATIONS = 5
_MOST_EVALUATIONS = 20
_MOST_EVALUATION_TIME = 0.15  # as a fraction of the training time
_PATIENCE = 3  # evaluations
_FITTED_LOSS = 0.01  # per label, sentence, answer or target token
_LOGGING_STEPS = (10, 50)


class Pace(NamedTuple):
    """Converts between steps and work. A step is one unit of work, or less if its frozen layers' output is cached.

    >>> Pace(steps_per_epoch=10, cached_saving=0.5).work(14), Pace(10, 0.5).steps(12)
    (12.0, 14.0)
    """

    steps_per_epoch: int = 1
    cached_saving: float = 0  # the fraction of a step that the cache saves
    cached_at_start: float = 0  # the fraction of the examples that are cached before the first epoch

    def work(self, steps: float) -> float:
        first = min(steps, self.steps_per_epoch)
        return first * self._first_step + (steps - first) * (1 - self.cached_saving)

    def steps(self, work: float) -> float:
        first = min(work / self._first_step, self.steps_per_epoch)
        return first + (work - first * self._first_step) / (1 - self.cached_saving)

    @property
    def _first_step(self) -> float:
        return 1 - self.cached_saving * self.cached_at_start


class Costs(NamedTuple):
    """What a training costs on this machine. The first four fields are seconds."""

    step: float
    evaluation: float  # on dev, during training
    saving: float
    scoring: float  # dev and test, at the end
    gigabytes: float
    tokens_at_once: float  # that fit the memory
    row: float = 0  # the seconds to evaluate one dev row
    blending: float = 0  # the seconds to choose `training.start_weight`
    forward: float = 0  # the seconds of one training example's forward pass
    cached_saving: float = 0  # as in `Pace`
    cached_at_start: float = 0

    @property
    def ending(self) -> float:
        return self.blending + self.saving + self.scoring

    def pace(self, steps_per_epoch: int) -> Pace:
        return Pace(steps_per_epoch, self.cached_saving, self.cached_at_start)

    def for_training(self, seconds: float) -> float:
        """Return the seconds available for training: at least a quarter of the budget."""
        return max(seconds - self.ending, seconds / 4, 0)


@dataclass(frozen=True)
class Timing:
    """The number of examples, their measured costs, and the seconds that are left of the budget."""

    config: Config
    examples: int
    has_dev: bool
    costs: Costs
    seconds: float
    may_stop_early: bool = True  # not if the user has asked for a number of epochs

    @property
    def pace(self) -> Pace:
        return self.costs.pace(self.steps_per_epoch)

    def steps_in(self, seconds: float) -> float:
        """Return how many steps fit that time."""
        return self.pace.steps(seconds / self.costs.step)

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(self.config.training, self.examples)

    @property
    def most_steps(self) -> int:
        """The number of steps after which training ends, even if time is left."""
        return ceil(most_epochs(self.config, self.examples) * self.steps_per_epoch)


def schedule(timing: Timing) -> Choices:
    """Choose the steps, the warm-up and the evaluations that fit the time."""
    costs = timing.costs
    seconds = costs.for_training(timing.seconds)
    evaluations = _evaluations(timing, min(timing.steps_in(seconds), timing.most_steps))
    affordable = timing.steps_in(max(seconds - evaluations * costs.evaluation, seconds / 2))
    steps = max(ceil(min(affordable, timing.most_steps)), 1)
    yield Choice("training.max_steps", steps, _reason_for_steps(timing, fills_the_time=affordable < timing.most_steps))
    why = "With this schedule, the number of steps can still be adjusted to the clock during training."
    yield Choice("training.lr_scheduler_type", "warmup_stable_decay", why)
    yield Choice("training.warmup_steps", max(steps // 20, 1), "The warm-up is 5% of the steps.")
    if evaluations:
        why = "The model may overfit, so an earlier checkpoint may be better than the last."
        yield Choice("training.eval_steps", ceil(steps / evaluations), why)
    elif timing.has_dev:
        why = "The last checkpoint is probably the best, so no time is spent on evaluations."
        yield Choice("training.eval_steps", 0, why)
    if timing.may_stop_early:
        yield from _stopping(timing, bool(evaluations))


def _evaluations(timing: Timing, steps: float) -> int:
    """Return how many times dev is evaluated during the training: after each epoch, if that costs little."""
    config = timing.config
    if not timing.has_dev:
        return 0
    epochs = steps / timing.steps_per_epoch
    affordable = (
        _MOST_EVALUATION_TIME * timing.pace.work(steps) * timing.costs.step / max(timing.costs.evaluation, 1e-9)
    )
    is_asked = config.training.early_stopping_patience or config.has_set("training.metric_for_best_model")
    if not (is_asked or (epochs > 3 and affordable > _EVALUATIONS)):
        return 0
    return max(int(min(epochs, affordable, _MOST_EVALUATIONS)), _EVALUATIONS)


def _stopping(timing: Timing, is_evaluated: bool) -> Choices:
    """Choose when the training ends before its last step."""
    training = timing.config.training
    why = "Once the loss is this low, the model has nothing more to learn from the rows."
    yield Choice("training.stop_at_loss", _FITTED_LOSS, why)
    fewest, most = _LOGGING_STEPS
    why = "The loss is logged, and checked, about once in an epoch."
    yield Choice("training.logging_steps", min(max(timing.steps_per_epoch, fewest), most), why)
    # A score can stay at 0 for a long time before a decoder starts to find anything. A loss falls from the start.
    improves_steadily = training.metric_for_best_model == "loss" or training.head
    if is_evaluated and improves_steadily and training.eval_steps != 0:
        why = "Training ends when this many evaluations in a row have not improved."
        yield Choice("training.early_stopping_patience", _PATIENCE, why)


def _reason_for_steps(timing: Timing, fills_the_time: bool) -> str:
    has_budget = bool(timing.config.training.minutes)
    if fills_the_time and has_budget:
        return "This many steps fit training.minutes."
    if fills_the_time:
        return f"This many steps fit {CPU_MINUTES} minutes. For a better model, give more time with training.minutes."
    epochs = f"This is {timing.most_steps / timing.steps_per_epoch:.3g} epochs."
    if timing.config.has_set("training.epochs"):
        return epochs
    return f"{epochs} More would not help." if has_budget else f"{epochs} Smaller files get more epochs."
