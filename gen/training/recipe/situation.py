"""What the rules of the recipe may look at."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf, sqrt
from random import Random
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from gen.config.schema import Config
from templates.text.tokens import Encoding, LiteralTokenizer, one_line

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

CPU_MINUTES = 30
ENOUGH_ROWS = 1000  # to tell a habit of the data from chance
MANY_CLASSES, FEW_ROWS = 10, 20  # rows of one label
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 2000, 20_000
_FEWEST_EPOCHS, _MOST_EPOCHS, _EPOCHS_OF_ONE_ROW = 3, 40, 300
_USEFUL_EPOCHS = 200  # by then the rows are known by heart, however much time is left
# Roughly, for a first plan: weights times tokens that are trained in a second, by one core or by a whole GPU.
_SPEEDS = {"fp32": 1.2e10, "bf16": 2.7e10, "mps": 2e11, "cuda": 3e12}
_MOST_USEFUL_CORES = 8


class RowSample:
    def __init__(self, config: Config, rows: Sequence[Any]) -> None:
        self.config, self.count = config, len(rows)
        self.rows = [rows[row] for row in Random(0).sample(range(len(rows)), min(len(rows), _SAMPLE_ROWS))]

    def section(self, name: str) -> Any:
        """A task's own settings, or None in another task."""
        return getattr(self.config, name, None)

    @cached_property
    def rows_per_label(self) -> list[float]:
        counts = Counter(label for row in self.rows for label in set(row.gold_labels()))
        return [count * self.count / len(self.rows) for count in counts.values()]


def wanted_epochs(rows: int) -> float:
    """Few rows need more passes: 40 for 30 rows, 10 for 900, and 3 from 10,000 on."""
    return min(max(_EPOCHS_OF_ONE_ROW / sqrt(rows), _FEWEST_EPOCHS), _MOST_EPOCHS)


def minutes_for(config: Config, device: str) -> float:
    """The time that a training is fitted to. One whose length the user has set takes as long as it takes."""
    training = config.training
    if config.has_set("training.max_steps"):
        return inf
    return training.minutes or (CPU_MINUTES if device == "cpu" and not config.has_set("training.epochs") else inf)


def affordable_tokens(weights: float, minutes: float, device: str) -> float:
    """How many tokens a model of so many weights, beside its embeddings, can be trained on in that time."""
    import torch

    from gen.models.devices import has_bf16

    if device != "cpu":
        return 60 * minutes * _SPEEDS[device] / weights
    cores = min(torch.get_num_threads(), _MOST_USEFUL_CORES)
    return 60 * minutes * cores * _SPEEDS["bf16" if has_bf16(device) else "fp32"] / weights


class Situation(RowSample):
    """The rows with the model and the device. `share` is this training's part of the time."""

    def __init__(
        self, config: Config, rows: Sequence[Any], model: PreTrainedConfig, tokenizer: Any, has_dev: bool, share: float
    ) -> None:
        from gen.models.backbone import NARROWEST_WORTH_IT
        from gen.models.devices import pick_device
        from gen.models.loading import copies

        super().__init__(config, rows)
        self.model, self.tokenizer, self.has_dev = model, tokenizer, has_dev
        self.literal, self.device, self.copies = LiteralTokenizer(tokenizer), pick_device(config.device), copies(model)
        self.minutes = share * minutes_for(config, self.device)
        encoder = getattr(model, "encoder", model)
        self.width, self.layers = getattr(encoder, "hidden_size", 0), getattr(encoder, "num_hidden_layers", 0)
        self.positions = min(getattr(model, "max_position_embeddings", inf), 512)
        # A narrower model spends its time in Python, and nothing is gained by sparing it work.
        self.is_slow = self.device != "cuda" and self.width >= NARROWEST_WORTH_IT

    @cached_property
    def source_texts(self) -> list[str]:
        return [one_line(" ".join(row.input_texts().values())[:_SAMPLE_CHARACTERS]) for row in self.rows]

    @cached_property
    def sources(self) -> Sequence[Encoding]:
        return self.literal.encode(self.source_texts)

    @cached_property
    def targets(self) -> Sequence[Encoding]:
        texts = [row.answers[0] if getattr(row, "answers", None) else row.gold_text() for row in self.rows]
        return self.literal.encode([one_line(text[:_SAMPLE_CHARACTERS]) for text in texts], as_targets=True)

    @property
    def mean_tokens(self) -> float:
        return max(fmean(min(len(source), self.config.lengths.source) for source in self.sources), 1)

    @property
    def affordable_epochs(self) -> float:
        weights = 12 * self.layers * self.width**2 * (1 if self.copies else 1.5)
        neighbours = self.config.retrieval.k and self.config.retrieval.k * fmean(map(len, self.targets))
        tokens = self.count * (self.mean_tokens + neighbours)
        return affordable_tokens(max(weights, 1), self.minutes, self.device) / tokens

    @property
    def epochs(self) -> float:
        """About how many the training will have."""
        training = self.config.training
        if training.max_steps:
            return training.max_steps * training.batch_size * training.gradient_accumulation_steps / self.count
        if self.config.has_set("training.epochs"):
            return min(training.epochs, self.affordable_epochs)
        return min(_USEFUL_EPOCHS if training.minutes else wanted_epochs(self.count), self.affordable_epochs)


class Costs(NamedTuple):
    """In seconds, as measured on this machine, but for the last two."""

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
        """However short the time is, a quarter of it."""
        return max(seconds - self.ending, seconds / 4, 0)


@dataclass
class Timing:
    """The examples with their measured costs, and the seconds that are left of the time for this training."""

    config: Config
    examples: int
    has_dev: bool
    costs: Costs
    seconds: float

    @property
    def steps_per_epoch(self) -> int:
        return ceil(
            self.examples / (self.config.training.batch_size * self.config.training.gradient_accumulation_steps)
        )

    @property
    def most_steps(self) -> float:
        """Time that the user has given is used up, unless they have given the epochs too or the rows are very few."""
        training = self.config.training
        if self.config.has_set("training.epochs"):
            return ceil(training.epochs * self.steps_per_epoch)
        return ceil((_USEFUL_EPOCHS if training.minutes else wanted_epochs(self.examples)) * self.steps_per_epoch)
