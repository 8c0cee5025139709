"""The number of steps and evaluations, which is chosen after a few steps have been timed."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from gen.config.choices import Choice
from gen.config.schema import Config
from gen.recipe.budget import CPU_MINUTES, most_epochs
from gen.recipe.context import Choices

_EVALUATIONS = 5
_MOST_EVALUATION_TIME = 0.15  # as a fraction of the training time


class Costs(NamedTuple):
    """What a training costs on this machine. The first four fields are seconds."""

    step: float
    evaluation: float  # on dev, during training
    saving: float
    scoring: float  # dev and test, at the end
    gigabytes: float
    tokens_at_once: float  # that fit the memory

    @property
    def ending(self) -> float:
        return self.saving + self.scoring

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

    @property
    def steps_per_epoch(self) -> int:
        training = self.config.training
        return ceil(self.examples / (training.batch_size * training.gradient_accumulation_steps))

    @property
    def most_steps(self) -> int:
        """The number of steps after which training ends, even if time is left."""
        return ceil(most_epochs(self.config, self.examples) * self.steps_per_epoch)


def schedule(timing: Timing) -> Choices:
    """Choose the steps, the warm-up and the evaluations that fit the time."""
    costs = timing.costs
    seconds = costs.for_training(timing.seconds)
    evaluations = _EVALUATIONS if _needs_evaluations(timing, min(seconds / costs.step, timing.most_steps)) else 0
    affordable = max(seconds - evaluations * costs.evaluation, seconds / 2) / costs.step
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


def _needs_evaluations(timing: Timing, steps: float) -> bool:
    config = timing.config
    is_asked = config.training.early_stopping_patience or config.has_set("training.metric_for_best_model")
    may_overfit = steps > 3 * timing.steps_per_epoch
    are_cheap = _EVALUATIONS * timing.costs.evaluation < _MOST_EVALUATION_TIME * steps * timing.costs.step
    return timing.has_dev and bool(is_asked or (may_overfit and are_cheap))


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
