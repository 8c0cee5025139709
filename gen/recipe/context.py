"""Defines what a rule may look at. A rule is a function that takes a context and yields choices."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from gen.config.choices import Caution, Choice
from gen.config.schema import Config
from gen.models.backbone import NARROWEST_WORTH_IT
from gen.recipe.budget import Hardware, examples_per_step, minutes_for, most_epochs
from gen.recipe.stats import DatasetStats, TokenStats

if TYPE_CHECKING:
    from gen.models.families import Architecture, Family

ConfigT = TypeVar("ConfigT", bound=Config)
Choices = Iterator[Choice]
FEWEST_HELD_OUT = 5  # a smaller hold-out is not made


class ModelInfo(NamedTuple):
    """What is known about the model that training starts from, without loading its weights."""

    family: Family
    architecture: Architecture
    tokenizer: Any
    earlier_config: Config | None = None  # if the model is a finished run


@dataclass(frozen=True)
class DataContext(Generic[ConfigT]):
    """The context of a rule that needs no model.

    Attributes:
        config: the user's config with all earlier choices.
        data: statistics of the training rows.
    """

    config: ConfigT
    data: DatasetStats

    @property
    def has_dev(self) -> bool:
        """Whether there is a dev file, or enough rows to hold some out."""
        return bool(self.config.data.dev) or self.data.count * self.config.data.hold_out >= FEWEST_HELD_OUT


@dataclass(frozen=True)
class RuleContext(DataContext[ConfigT]):
    """The context of a rule that may also look at the model and the device.

    Attributes:
        config: the user's config with all earlier choices.
        data: `count` is the number of training rows, `rows` holds them all, and `sample` holds up to 2,000.
        tokens: `sources` and `targets` are the sampled rows as tokens.
        model: its `family`, `architecture` and `tokenizer`.
        hardware: the `device`, and the `cores` of a CPU.
        time_fraction: the part of the command's time budget that is for this training.

    Example:
        >>> def small_batches(context):
        ...     if context.data.count < 100:
        ...         yield Choice("training.batch_size", 4, "There are few rows, so small batches give more steps.")
    """

    tokens: TokenStats
    model: ModelInfo
    hardware: Hardware
    time_fraction: float = 1

    @property
    def is_compute_bound(self) -> bool:
        """Whether less arithmetic takes less time. That is not so on a GPU, or with a very narrow model."""
        return self.hardware.device != "cuda" and self.model.architecture.width >= NARROWEST_WORTH_IT

    @property
    def mean_source_length(self) -> float:
        return self.tokens.mean_source_length(self.config.lengths.source)

    @property
    def affordable_epochs(self) -> float:
        """About how many epochs fit the time budget."""
        k = 0 if self.model.family.has_head else self.config.retrieval.k
        example_tokens = k * fmean(map(len, self.tokens.targets)) if k and self.data.count else 0
        epoch_tokens = max(self.data.count, 1) * (self.mean_source_length + example_tokens)
        weights = max(self.model.family.weights_per_token(self.model.architecture), 1)
        minutes = self.time_fraction * minutes_for(self.config, self.hardware.device)
        return self.hardware.affordable_tokens(weights, minutes) / epoch_tokens

    @property
    def affordable_examples(self) -> float:
        """About how many examples fit the time budget, if all layers are trained."""
        return self.affordable_epochs * max(self.data.count, 1)

    @property
    def epochs(self) -> float:
        """About how many epochs the training will have."""
        training = self.config.training
        if training.max_steps:
            return training.max_steps * examples_per_step(training) / self.data.count
        return min(most_epochs(self.config, self.data.count), self.affordable_epochs)


DataRule = Callable[[DataContext[Any]], Iterable[Choice | Caution]]
Rule = Callable[[RuleContext[Any]], Iterable[Choice | Caution]]
