"""Marks the predictions that a person should check, for `review.precision`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple, Self

from gen.metrics.review import DevResults, rows_needed
from gen.tasks.base import AnyTask
from gen.types import Outcome
from gen.utils.console import counted

ALWAYS_REVIEWED = frozenset({"blank", "unreadable", "unsupported"})  # warnings
_DIGITS = 6


def confidence_of(task: AnyTask, row: Any, outcome: Outcome[Any]) -> float:
    """Return the confidence in a row's whole prediction, from 0 to 1. It has the same meaning in every task."""
    if outcome.confidence is not None:
        return outcome.confidence
    if "blank" in outcome.warnings:
        return 0.0
    return round(float(task.review_score(row, outcome.evidence, outcome.prediction)), _DIGITS)


class Reviewer(NamedTuple):
    """Decides which predictions need review.

    Attributes:
        threshold: the lowest confidence that is accepted. None means that every row needs review.
        reason: why there is no threshold, and what to do about it.
    """

    threshold: float | None
    reason: str = ""

    @classmethod
    def of(cls, tasks: Sequence[AnyTask], weights: Sequence[float] = (1,)) -> Self | None:
        """Return the reviewer of a run or an ensemble, or None if it has no review or is still being trained.

        The folds of one cross-validation share one threshold, from all their rows. Other runs' thresholds are averaged.
        """
        first = tasks[0]
        results = [task.dev_results for task in tasks if task.dev_results is not None]
        if not (first.config.review.is_on and results):
            return None
        if first.config.review.threshold is not None:
            return cls(first.config.review.threshold)
        outputs = {task.config.output for task in tasks}
        are_siblings = len(outputs) == len(tasks) and len({output.parent for output in outputs}) == 1
        if are_siblings and all(fold.is_fold for fold in results):
            return cls._from_results(first, DevResults.pooled(results))
        reviewers = [cls._from_results(first, own) for own in results]
        if lacking := [reviewer for reviewer in reviewers if reviewer.threshold is None]:
            return lacking[0]
        return cls(fmean([reviewer.threshold or 0 for reviewer in reviewers], weights))

    @classmethod
    def _from_results(cls, task: AnyTask, results: DevResults) -> Self:
        settings = task.config.review
        assert settings.precision
        threshold = results.threshold(settings.precision, settings.min_score)
        if threshold is not None:
            return cls(threshold)
        target = f"review.precision={settings.precision:g}"
        rows = counted(len(results.confidences), "row[|s]")
        needed = rows_needed(settings.precision)
        if len(results.confidences) < needed:
            return cls(
                None,
                f"dev is too small to promise {target}: the run has results for {rows}, and it takes at least "
                f"{needed:,}. Train with a larger data.dev or with --folds 5, or lower review.precision.",
            )
        reason = (
            f"no threshold can promise {target} on the {rows} of dev: too few of them are both confident and correct. "
            "Lower review.precision, or train with more rows and a larger data.dev."
        )
        if settings.min_score is None and any(0 < score < 100 for score in results.scores):
            main = task.metric().main
            reason += f" Only an exact prediction is correct; review.min_score=50 also counts one with {main} of 50."
        return cls(None, reason)

    def needs_review(self, confidence: float, warnings: Collection[str]) -> bool:
        """Return whether a person should check a prediction."""
        return self.threshold is None or confidence < self.threshold or not ALWAYS_REVIEWED.isdisjoint(warnings)

    def marked(self, task: AnyTask, row: Any, outcome: Outcome[Any]) -> Outcome[Any]:
        """Return the outcome with its `confidence` and `needs_review`."""
        confidence = confidence_of(task, row, outcome)
        return replace(outcome, confidence=confidence, needs_review=self.needs_review(confidence, outcome.warnings))
