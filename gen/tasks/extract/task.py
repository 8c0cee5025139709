"""Defines the task `extract`, which fills in the fields of a record from a text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import prod
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self

from gen.errors import GenError
from gen.io.annotations.spans import Annotation
from gen.io.layouts import Wanted
from gen.io.plain_text import TEXT_FORMATS
from gen.io.records import Record
from gen.metrics.calibration import tuning_needs
from gen.metrics.measurements import Measurements
from gen.recipe.default_models import MINILM, ROBERTA
from gen.tasks.base import Claim, Objective, Task, Vote
from gen.tasks.extract.choosing import THRESHOLD, Evidence, FieldOption, choose
from gen.tasks.extract.config import ExtractConfig
from gen.tasks.extract.guessing import guess_fields
from gen.tasks.extract.layouts import LAYOUTS
from gen.tasks.extract.metric import FieldF1
from gen.tasks.extract.report import report_page
from gen.tasks.extract.rows import CONTEXTS_TRUNCATED, ExtractRow, FieldValue, FieldValues
from gen.tasks.extract.rules import DATA_RULES, RULES
from gen.tasks.extract.unlabelled import unlabelled_predictions
from gen.tasks.guessing import Columns, Guess
from gen.types import Item, Metrics, Outcome, truncation_warning
from gen.utils.console import log
from gen.utils.sequences import in_chunks

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.tasks.extract.scorer import FieldScorer

_ROWS_AT_ONCE = 256


class Extract(Task[ExtractRow, FieldValues, ExtractConfig]):
    """Finds the value of each field in a text: a span of it, one of a few labels, or nothing."""

    config_type = ExtractConfig
    row_type = ExtractRow
    prediction_type = FieldValues
    metric_type = FieldF1
    formats = TEXT_FORMATS
    layouts = LAYOUTS
    reading_keys = ("extract.fields", "extract.empty_rows")
    prediction_cost = 1.1
    data_rules = DATA_RULES
    rules = RULES
    english_models = (MINILM, ROBERTA._replace(least_examples=20_000))
    hub_tag = "token-classification"
    measured_keys: ClassVar[dict[str, str]] = {
        "scale": "extract.scale",
        "bias": "extract.bias",
        "threshold": "extract.threshold",
    }

    @property
    def input_fields(self) -> tuple[str, ...]:
        data = self.config.data
        has_context = data.fields.get("context") or "context" in data.templates
        return ("context", "text") if has_context else ("text",)

    def filled_columns(self) -> list[str]:
        return self.config.extract.fields

    def with_filled_columns(self, columns: Sequence[str]) -> Self:
        return self.replaced(config=self.config.updated({"extract.fields": list(columns)}))

    def span_labels(self) -> list[str]:
        return self.config.extract.fields

    def unlabelled(self, records: Iterable[Record], wanted: Wanted) -> set[int]:
        return unlabelled_predictions(records, wanted)

    def guess(self, columns: Columns) -> Guess | None:
        return guess_fields(columns, self.config)

    def metric(self) -> FieldF1:
        return FieldF1(self.config.language, self.config.extract.labels)

    def warm_start(self, items: Sequence[Item[ExtractRow]], generator: Generator, dev_rows: int) -> Any:
        """Give the head the fields of this training."""
        from gen.tasks.extract.scorer import head_labels

        if not items:
            generator.set_span_labels(head_labels(self.config), nested=False)
        return self.fitted

    def objective(self, generator: Generator) -> Objective[Any]:
        from gen.tasks.extract.objective import FieldObjective

        return FieldObjective(self._scorer(generator), generator, self.config)

    def predict(self, items: Sequence[Item[ExtractRow]], generator: Generator, job: Job) -> list[Outcome[FieldValues]]:
        scorer = self._scorer(generator)
        outcomes = []
        for rows in in_chunks([item.row for item in items], _ROWS_AT_ONCE):
            windows, are_truncated = zip(*map(scorer.windows, rows), strict=True)
            job.counts.add(sum(are_truncated), *CONTEXTS_TRUNCATED)
            for row, evidence, was_truncated in zip(rows, scorer.evidence(rows, windows), are_truncated, strict=True):
                model_input = "\n".join(filter(None, [row.context, row.text]))
                prediction = self.decide(row, evidence)
                outcomes.append(Outcome(prediction, model_input, evidence, truncation_warning(was_truncated)))
            job.advance(len(rows))
        return outcomes

    def decide(self, row: ExtractRow, evidence: Evidence) -> FieldValues:
        calibrated = self.measurements.calibrated
        return {
            field: FieldValue(value=value, start=start, end=end, score=calibrated(probability)) if value else None
            for field, (value, probability, start, end) in self._chosen(evidence).items()
        }

    def measure(self, rows: Sequence[ExtractRow], evidence: Sequence[Evidence]) -> Measurements:
        """Calibrate the scores by how often predicted values are right."""
        metric = self.metric()
        scores = list[float]()
        are_right = list[bool]()
        for row, row_evidence in zip(rows, evidence, strict=True):
            for field, chosen in self._chosen(row_evidence).items():
                if chosen.value:
                    scores.append(chosen.probability)
                    are_right.append(metric.is_right(row.values[field], FieldValue(value=chosen.value)))
        measured = self.measurements.with_calibration(scores, are_right)
        if not measured.is_calibrated:
            log.info(f"Scores are not calibrated. {tuning_needs('predicted values', 'right', 'wrong')}")
        return measured

    def review_score(self, row: ExtractRow, evidence: Evidence, prediction: FieldValues) -> float:
        """Multiply the probabilities of all fields. That of an absent field counts too."""
        return prod(chosen.probability for chosen in self._chosen(evidence).values())

    def report(self, rows: Sequence[ExtractRow], predictions: Sequence[FieldValues], metrics: Metrics) -> str:
        return report_page(rows, predictions, metrics, self.config)

    def annotation(self, row: ExtractRow, prediction: FieldValues | None) -> Annotation:
        spans = [
            {"start": found.start, "end": found.end, "text": found.value, "label": field, "score": found.score}
            for field, found in (prediction or {}).items()
            if found and found.start is not None
        ]
        return Annotation(row.text, sorted(spans, key=itemgetter("start")))

    def combine(self, row: ExtractRow, votes: Sequence[Vote[FieldValues, Self]]) -> Outcome[FieldValues]:
        """Choose from the weighted mean of the runs' probabilities, and calibrate a score as the runs would."""
        if any(set(vote.outcome.evidence) != set(self.config.extract.fields) for vote in votes):
            raise GenError("the runs differ in extract.fields. Give runs that agree.")
        evidence = {field: _mean_candidates(field, votes) for field in self.config.extract.fields}
        prediction: FieldValues = dict.fromkeys(evidence)
        for field, (value, probability, start, end) in self._chosen(evidence).items():
            if value:
                score = sum(vote.weight * vote.task.measurements.calibrated(probability) for vote in votes)
                prediction[field] = FieldValue(value=value, start=start, end=end, score=min(score, 1))
        return Outcome(prediction, votes[0].outcome.model_input, evidence)

    def claims(self, row: ExtractRow, prediction: FieldValues) -> list[Claim]:
        is_right = self.metric().is_right
        found = {field: value for field, value in prediction.items() if value}
        return [Claim(value.score or 0, not is_right(row.values[field], value)) for field, value in found.items()]

    def _chosen(self, evidence: Evidence) -> dict[str, FieldOption]:
        threshold = self.measurements.threshold
        threshold = THRESHOLD if threshold is None else threshold
        return choose(evidence, threshold, overlap=self.config.extract.overlap)

    def _scorer(self, generator: Generator) -> FieldScorer:
        """Return the scorer, which is built once for each generator."""
        from gen.tasks.extract.scorer import FieldScorer

        return generator.once(Extract, lambda: FieldScorer(generator, self.config))


def _mean_candidates(field: str, votes: Sequence[Vote[FieldValues, Any]]) -> list[FieldOption]:
    """Return a field's candidates in all runs, each with the weighted mean of its probabilities."""
    means = defaultdict[FieldOption, float](float)
    for vote in votes:
        for candidate in vote.outcome.evidence[field]:
            means[candidate._replace(probability=0)] += vote.weight * candidate.probability
    return [candidate._replace(probability=mean) for candidate, mean in means.items()]
