"""Defines the interface of a metric: it gives statistics for each row, and computes scores from their sums."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

RowT = TypeVar("RowT")
PredictionT = TypeVar("PredictionT")
Statistics = Mapping[Any, float]


class RowResult(NamedTuple):
    """Says how good the prediction for one row is."""

    is_exact: bool
    score: float  # the main one, from 0 to 100

    def is_correct(self, min_score: float | None) -> bool:
        """Return whether the prediction is exact, or its score reaches `min_score`."""
        return self.is_exact or (min_score is not None and self.score >= min_score)


class Metric(ABC, Generic[RowT, PredictionT]):
    """Scores predictions. It gives statistics for each row, and computes the scores from their sums.

    So any set of rows, such as a group or a bootstrap sample, is scored without comparing a row twice. By default each
    statistic is one of `names`, from 0 to 1, and its score is its mean in percent.

    Example:
        >>> class Accuracy(Metric):
        ...     names = ("accuracy",)
        ...     def statistics(self, row, prediction):
        ...         return {"accuracy": row == prediction}
        >>> Accuracy().evaluate(["a", "b"], ["a", "c"])
        {'accuracy': 50.0}
    """

    names: ClassVar[tuple[str, ...]]
    faults: ClassVar[tuple[str, ...]] = ()  # further scores that `gen compare` shows, of which less is better
    main: ClassVar[str]  # the score that `gen compare` uses
    signature: str  # how the scores are computed. Only those with the same signature can be compared

    @abstractmethod
    def statistics(self, row: RowT, prediction: PredictionT) -> Statistics:
        """Return one row's numbers, which can be added up over rows. One that is left out counts as 0."""

    def scores(self, sums: Statistics, rows: float) -> dict[str, Any]:
        """Return each of `names` from 0 to 100, and anything else to print, from the sums over `rows` rows."""
        return {name: percent(sums.get(name, 0), rows) for name in self.names}

    def judged(self, row: RowT, prediction: PredictionT) -> RowResult:
        """Return whether one row's prediction is wholly right, and its main score. Review is based on this."""
        scores = self.scores(Counter(self.statistics(row, prediction)), 1)
        exact = next((name for name in ("exact_match", "accuracy") if name in self.names), self.main)
        return RowResult(bool(scores[exact] >= 100), round(float(scores[self.main]), 2))

    def summary(self, statistics: Iterable[Statistics]) -> dict[str, Any]:
        """Return the rounded scores of some rows, given their statistics."""
        sums = Counter[Any]()
        rows = 0
        for row_statistics in statistics:
            sums.update(row_statistics)
            rows += 1
        return rounded(self.scores(sums, rows))

    def evaluate(self, rows: Iterable[RowT], predictions: Iterable[PredictionT]) -> dict[str, Any]:
        """Return the rounded scores of some predictions."""
        return self.summary(self.statistics(*pair) for pair in zip(rows, predictions, strict=True))


def percent(part: float, whole: float) -> float:
    return 100 * (part / whole) if whole else 0.0


def rounded(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Return the scores rounded to two decimals, also in nested mappings."""
    return {
        name: rounded(value) if isinstance(value, Mapping) else round(value, 2) if isinstance(value, float) else value
        for name, value in scores.items()
    }
