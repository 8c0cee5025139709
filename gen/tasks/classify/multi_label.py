"""The task `classify` with `classify.multi_label`: each label has its own probability and its own threshold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import prod
from statistics import fmean
from typing import Any, ClassVar, Self

import numpy as np

from gen.errors import GenError, suggest
from gen.io.layouts import Wanted
from gen.io.records import Record
from gen.metrics.labels import MultiLabelF1
from gen.metrics.measurements import Measurements
from gen.tasks.base import Claim, Vote
from gen.tasks.classify.familiarity import familiarity, usual_range
from gen.tasks.classify.label_task import (
    FEWEST_ROWS,
    FEWEST_ROWS_PER_LABEL,
    LabelScores,
    LabelTask,
    mean_probabilities,
)
from gen.tasks.classify.ngrams import NgramModel
from gen.tasks.classify.rows import ClassPrediction, LabelSet, MultiLabelRow
from gen.tasks.classify.sampling import rarest_labels, representative_sample
from gen.tasks.classify.thresholds import DEFAULT_THRESHOLD, fit_calibration, label_probabilities
from gen.tasks.classify.unlabelled import unlabelled_rows
from gen.types import Item, Metrics, Outcome
from gen.utils.console import log

# The weights of the model and of the n-gram model, the bias and the threshold.
_UNTUNED = (0.5, 2.0, 0.0, DEFAULT_THRESHOLD)
_NGRAM_THRESHOLD = -0.3  # of the baseline. An SVM's own threshold of 0 gives too few labels for a good F1
_HIGHEST_PROBABILITY = 0.9999


class MultiLabelClassify(LabelTask[MultiLabelRow, LabelSet]):
    """Gives each text, or pair of texts, any number of labels."""

    row_type = MultiLabelRow
    prediction_type = LabelSet
    metric_type = MultiLabelF1
    measured_keys: ClassVar[dict[str, str]] = {"by_label": "classify.calibration", "similarity": "classify.similarity"}

    def measure(self, rows: Sequence[MultiLabelRow], evidence: Sequence[LabelScores]) -> Measurements:
        is_calibrated = self.config.classify.calibration
        if len(rows) < FEWEST_ROWS:
            if not (is_calibrated or (self.fitted and self.fitted.calibration)):
                log.warning(f"The thresholds stay at 0.5 and are not tuned. That needs {FEWEST_ROWS} dev rows.")
            return self.measurements
        scores = np.array([row_scores.by_scorer for row_scores in evidence])
        by_label = None if is_calibrated else self._calibrated(scores, self._gold(rows))
        # An ordinary text may be far from every label, so it is compared with the mean of all training rows.
        typicality = np.array([row_scores.typicality for row_scores in evidence])
        similarity = usual_range(typicality) if self.config.training.head else None
        return self.measurements.updated(by_label=by_label, similarity=self.measurements.similarity or similarity)

    def diagnose(self, rows: Sequence[MultiLabelRow], evidence: Sequence[LabelScores]) -> Metrics:
        return {"thresholds": self._thresholds()}

    def review_score(self, row: MultiLabelRow, evidence: LabelScores, prediction: LabelSet) -> float:
        """Return the probability that every label is rightly given or left out, lowered for an unfamiliar text.

        Such a text has low probabilities for all labels, which would otherwise be a confident "no label".
        """
        given = {chosen.label for chosen in prediction.labels}
        probabilities = self._current_probabilities(evidence)
        all_right = prod(value if label in given else 1 - value for label, value in probabilities.items())
        return all_right * self._familiarity(evidence)

    def unlabelled(self, records: Iterable[Record], wanted: Wanted) -> Collection[int]:
        return unlabelled_rows(records, wanted)

    def baselines(self, items: Sequence[Item[MultiLabelRow]]) -> dict[str, list[LabelSet]]:
        rows = [item.row for item in items]
        commonest = Counter(label for row in rows for label in row.label).most_common(1)
        baselines = {"commonest_label": [[label for label, _ in commonest]] * len(rows)}
        if self._ngrams and any(row.text for row in rows):
            applies = self._ngram_scores(self._ngrams, rows).scores > _NGRAM_THRESHOLD
            baselines["ngram_model"] = [np.compress(row, self._labels).tolist() for row in applies]
        return {name: list(map(LabelSet.model_validate, label_lists)) for name, label_lists in baselines.items()}

    def combine(self, row: MultiLabelRow, votes: Sequence[Vote[LabelSet, Self]]) -> Outcome[LabelSet]:
        """Compare each label's mean probability with its mean threshold."""
        mean = mean_probabilities(votes)
        by_run = [vote.task._thresholds() for vote in votes]
        weights = [vote.weight for vote in votes]
        thresholds = {label: fmean([own.get(label, DEFAULT_THRESHOLD) for own in by_run], weights) for label in mean}
        factor = fmean([vote.task._familiarity(vote.outcome.evidence) for vote in votes], weights)
        return Outcome(_above(mean, thresholds), votes[0].outcome.model_input, LabelScores(mean, familiarity=factor))

    def claims(self, row: MultiLabelRow, prediction: LabelSet) -> list[Claim]:
        return [Claim(chosen.score or 0, is_denied=chosen.label not in row.label) for chosen in prediction.labels]

    def chosen_labels(self, prediction: LabelSet | None) -> list[tuple[str, float | None]]:
        return [(chosen.label, chosen.score) for chosen in prediction.labels] if prediction else []

    def _familiarity(self, evidence: LabelScores) -> float:
        if evidence.by_scorer is None:
            return evidence.familiarity
        return familiarity(evidence.coverage, self._usual_coverage, evidence.typicality, self.measurements.similarity)

    def _calibration(self) -> dict[str, tuple[float, float, float, float]]:
        """Return each label's weights and threshold: from dev, or else from cross-validation."""
        known = self.measurements.by_label or (self.fitted and self.fitted.calibration) or {}
        return {label: known.get(label, _UNTUNED) for label in self._labels}

    def _thresholds(self) -> dict[str, float]:
        """Return each label's threshold. One that `classify.threshold` gives replaces the tuned one."""
        tuned = {label: values[-1] for label, values in self._calibration().items()}
        given = self.config.classify.threshold
        if not isinstance(given, dict):
            return tuned if given is None else dict.fromkeys(tuned, given)
        if unknown := [label for label in given if label not in tuned]:
            raise GenError(f"classify.threshold: the run has no label {unknown[0]!r}; {suggest(unknown[0], tuned)}")
        return tuned | given

    def _calibrated(self, scores: np.ndarray, gold: np.ndarray) -> dict[str, Any]:
        prior = np.array(list(self._calibration().values()))[:, :-1]
        fitted = fit_calibration(scores[:, :2], gold, prior)
        return dict(zip(self._labels, map(tuple, fitted.tolist()), strict=True))

    def _sample(self, items: Sequence[Item[MultiLabelRow]], size: int) -> list[int]:
        return representative_sample(rarest_labels([item.row.label for item in items]), size, FEWEST_ROWS_PER_LABEL)

    def _gold(self, rows: Sequence[MultiLabelRow]) -> np.ndarray:
        labels = self._labels
        return np.array([[label in row.label for label in labels] for row in rows])

    def _fit_ngrams(self, rows: Sequence[MultiLabelRow]) -> NgramModel | None:
        return NgramModel.fit_multi_label([row.text for row in rows], self._labels, self._gold(rows), self._pairs(rows))

    def _cross_validated(self, scores: np.ndarray, gold: np.ndarray) -> dict[str, Any]:
        log.info("Cross-validation on the training rows gives each label its weights and its threshold.")
        return {"calibration": self._calibrated(scores, gold)}

    def _probabilities(self, by_scorer: np.ndarray, coverage: np.ndarray) -> np.ndarray:
        probabilities = label_probabilities(by_scorer[:, :2], np.array(list(self._calibration().values())))
        return probabilities.clip(max=_HIGHEST_PROBABILITY)

    def _prediction(self, probabilities: dict[str, float]) -> LabelSet:
        return _above(probabilities, self._thresholds())


def _above(probabilities: Mapping[str, float], thresholds: Mapping[str, float]) -> LabelSet:
    """Return the labels whose probability reaches their threshold, the likeliest first."""
    chosen = [label for label, probability in probabilities.items() if probability >= thresholds[label]]
    chosen.sort(key=lambda label: -probabilities[label])
    return LabelSet(labels=[ClassPrediction(label=label, score=probabilities[label]) for label in chosen])
