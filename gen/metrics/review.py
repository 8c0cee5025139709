"""Chooses the confidence from which a prediction is accepted without review by a person."""

from collections.abc import Sequence
from math import ceil, log
from typing import Self

import numpy as np
from pydantic import BaseModel, model_validator
from scipy.special import betaincinv

from gen.metrics.base import RowResult

RISK = 0.1  # that the true precision above one given threshold is below its lower bound
FORMAT_VERSION = 1


class DevResults(BaseModel):
    """Records how confident and how good a run's predictions were on held-out rows. It holds no text.

    Attributes:
        confidences: the confidence of each row, from 0 to 1.
        are_exact: whether each row's prediction is exactly right.
        scores: each row's main score, from 0 to 100.
        is_fold: whether the rows are one fold of a cross-validation, so that no other fold has them.
    """

    format_version: int = FORMAT_VERSION
    confidences: list[float] = []
    are_exact: list[bool] = []
    scores: list[float] = []
    is_fold: bool = False

    @model_validator(mode="after")
    def _has_all_values_for_each_row(self) -> Self:
        if not len(self.confidences) == len(self.are_exact) == len(self.scores):
            raise ValueError("its lists differ in length")
        return self

    @classmethod
    def pooled(cls, folds: Sequence[Self]) -> Self:
        """Return the results of all folds of one cross-validation."""
        return cls(
            confidences=[value for fold in folds for value in fold.confidences],
            are_exact=[value for fold in folds for value in fold.are_exact],
            scores=[value for fold in folds for value in fold.scores],
        )

    def threshold(self, precision: float, min_score: float | None = None) -> float | None:
        """Return the lowest confidence from which the rows reach the precision with a margin, or None if none does.

        The margin is the one-sided Clopper-Pearson bound, so it grows as the number of rows falls.

        Args:
            precision: the wanted fraction of correct predictions.
            min_score: the main score from which a prediction counts as correct. By default it must be exact.

        Example:
            >>> results = DevResults(confidences=[0.9] * 50 + [0.4], are_exact=[True] * 50 + [False], scores=[0] * 51)
            >>> results.threshold(0.95), results.threshold(0.99)
            (0.9, None)
        """
        if not self.confidences:
            return None
        order = np.argsort(self.confidences)[::-1]
        confidences = np.array(self.confidences)[order]
        are_correct = [row.is_correct(min_score) for row in map(RowResult, self.are_exact, self.scores)]
        correct = np.cumsum(np.array(are_correct)[order])
        wrong = np.arange(1, len(order) + 1) - correct
        lower_bounds = np.where(correct, betaincinv(np.maximum(correct, 1), wrong + 1, RISK), 0)
        is_last_of_its_value = np.append(confidences[1:] < confidences[:-1], True)
        reaching = np.flatnonzero((lower_bounds >= precision) & is_last_of_its_value)
        return float(confidences[reaching[-1]]) if len(reaching) else None


def rows_needed(precision: float) -> int:
    """Return the fewest rows that can show a precision. All of them must be correct.

    >>> rows_needed(0.95), rows_needed(0.99)
    (45, 230)
    """
    return ceil(log(RISK) / log(precision))
