"""Statistics of the training rows, from which the rules choose."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from random import Random
from statistics import fmean
from typing import Any

from templates.text.tokens import Encoding, LiteralTokenizer, one_line

ENOUGH_ROWS = 1000  # to tell a pattern in the data from chance
MANY_LABELS = 10
FEW_ROWS_PER_LABEL = 20
_SAMPLE_ROWS = 2000
_SAMPLE_CHARACTERS = 20_000


class DatasetStats:
    """The training rows, with a fixed sample of them.

    Attributes:
        rows: all training rows. They are read from disk, so prefer the sample.
        count: their number.
        sample: up to 2,000 of them.
    """

    def __init__(self, rows: Sequence[Any]) -> None:
        self.rows = rows
        self.count = len(rows)
        self.sample = [rows[index] for index in Random(0).sample(range(len(rows)), min(len(rows), _SAMPLE_ROWS))]

    @cached_property
    def rows_per_label(self) -> list[float]:
        """The estimated number of rows that have each label."""
        counts = Counter(label for row in self.sample for label in set(row.gold_labels()))
        return [count * self.count / len(self.sample) for count in counts.values()]

    @cached_property
    def source_texts(self) -> list[str]:
        """The input of each sampled row, as one line."""
        return [one_line(" ".join(row.input_texts().values())[:_SAMPLE_CHARACTERS]) for row in self.sample]

    @cached_property
    def target_texts(self) -> list[str]:
        """The text that the model should write for each sampled row, as one line."""
        return [one_line(row.target_text()[:_SAMPLE_CHARACTERS]) for row in self.sample]


class TokenStats:
    """The sampled rows as a model's tokenizer splits them."""

    def __init__(self, data: DatasetStats, tokenizer: Any) -> None:
        self._data = data
        self._tokenizer = LiteralTokenizer(tokenizer)

    @cached_property
    def sources(self) -> Sequence[Encoding]:
        return self._tokenizer.encode(self._data.source_texts)

    @cached_property
    def targets(self) -> Sequence[Encoding]:
        return self._tokenizer.encode(self._data.target_texts, as_targets=True)

    def mean_source_length(self, limit: int) -> float:
        """Return the mean number of tokens in a source after truncation to `limit`."""
        return max(fmean([min(len(source), limit) for source in self.sources] or [1]), 1)
