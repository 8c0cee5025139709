"""Defines the base class of the label scorers, which reads each row as one or more windows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

import numpy as np

from gen.decoding.generator import Generator, Job
from gen.models.tokenization import Encoded
from gen.tasks.base import Objective
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.windows import TRUNCATED_ROWS, TextPart, TextSplitter
from gen.types import Item


class RowInput(NamedTuple):
    """The model's input for one row."""

    windows: list[Encoded]
    was_truncated: bool

    @property
    def text(self) -> str:
        """What the model reads, with one window on each line."""
        return "\n".join(window.text for window in self.windows)


class ModelScores(NamedTuple):
    """What the model says about some rows."""

    by_label: np.ndarray  # (rows, labels)
    typicality: np.ndarray  # (rows): the cosine with the mean training embedding. It is 1 for a model with a decoder


class LabelScorer(ABC):
    """Scores every label of a row with the model.

    Args:
        generator: the model.
        config: the settings.
        pair_tokens: how many tokens it takes to mark the two texts of a pair.
    """

    def __init__(self, generator: Generator, config: ClassifyConfig, pair_tokens: int) -> None:
        self._generator = generator
        self._config = config
        self._question = config.classify.question or ""
        question_tokens = len(generator.encoder.literal.encode([self._question])[0]) if self._question else 0
        self._splitter = TextSplitter(generator, config, question_tokens + (pair_tokens if config.has_pairs else 0))

    @abstractmethod
    def objective(self) -> Objective[Any]:
        """Return the training examples and the loss."""

    @abstractmethod
    def scores(self, inputs: Sequence[RowInput], job: Job) -> ModelScores:
        """Score every label of each row."""

    @abstractmethod
    def _encode(self, parts: Sequence[tuple[Item[Any], TextPart]], job: Job) -> list[Encoded]:
        """Return the model's input for each window."""

    def inputs(self, items: Sequence[Item[Any]], job: Job) -> list[RowInput]:
        """Return the windows of each row."""
        split = [self._splitter.split(item.row) for item in items]
        job.counts.add(sum(row.was_truncated for row in split), *TRUNCATED_ROWS, of=len(items))
        parts = [(item, part) for item, row in zip(items, split, strict=True) for part in row.parts]
        encoded = iter(self._encode(parts, job))
        inputs = []
        for row in split:
            windows = list(islice(encoded, len(row.parts)))
            inputs.append(RowInput(windows, row.was_truncated or any(window.was_truncated for window in windows)))
        return inputs


def all_windows(inputs: Sequence[RowInput], job: Job) -> tuple[list[Encoded], Job]:
    """Return the windows of all rows, and the job that counts them."""
    windows = list(chain.from_iterable(row.windows for row in inputs))
    return windows, job.in_steps(len(inputs), len(windows))


def mean_by_row(values: np.ndarray, inputs: Sequence[RowInput]) -> np.ndarray:
    """Return the mean of each row's windows, weighted by their tokens. `values` has a row for each window."""
    if len(values) == len(inputs):
        return values
    weights = np.array([[len(window.ids)] for row in inputs for window in row.windows], dtype=values.dtype)
    starts = list(accumulate((len(row.windows) for row in inputs[:-1]), initial=0))
    return np.asarray(np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts))
