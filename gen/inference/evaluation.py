"""Scores predictions, tunes a task on dev, and reads and writes files of predictions."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, get_origin

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from gen.config.field_templates import columns_of
from gen.config.schema import Probability
from gen.datasets.fields import FieldMap, gathered_columns
from gen.datasets.items import listed
from gen.datasets.reader import RowReader
from gen.errors import GenError, suggest
from gen.inference.output_rows import CONFIDENCE_FIELD, REVIEW_FIELD, WARNINGS_FIELD, prediction_fields
from gen.inference.review import ALWAYS_REVIEWED, Reviewer, confidence_of
from gen.io.flat import ENTITY_FIELDS, record_fields, unflat, with_entities_gathered, with_record
from gen.io.output import write_rows
from gen.io.records import BadRow, Record
from gen.io.values import Text, from_cell, number_as_text
from gen.metrics.review import DevResults
from gen.tasks.base import AnyTask, ChoosesLabels, FillsColumns, Task
from gen.types import Item, Metrics, Outcome, Retrieved, RowWarning


class Predicted(NamedTuple):
    """Holds items with their predictions, and the evidence from which the task made each prediction."""

    items: Sequence[Item[Any]]
    predictions: Sequence[Any]
    evidence: Sequence[Any] = ()  # empty for predictions that were read from a file
    warnings: Sequence[Sequence[RowWarning]] = ()  # of each row, or empty if they are not known
    confidences: Sequence[float] = ()  # likewise
    needs_review: Sequence[bool] = ()  # likewise

    @classmethod
    def of(cls, items: Sequence[Item[Any]], outcomes: Sequence[Outcome[Any]]) -> Self:
        predictions = [outcome.prediction for outcome in outcomes]
        warnings = [outcome.listed_warnings() for outcome in outcomes]
        confidences = [outcome.confidence for outcome in outcomes if outcome.confidence is not None]
        needs_review = [outcome.needs_review for outcome in outcomes if outcome.needs_review is not None]
        return cls(items, predictions, [outcome.evidence for outcome in outcomes], warnings, confidences, needs_review)

    def row_confidences(self, task: AnyTask) -> Sequence[float]:
        """Return the confidence of each row, also for a task whose outcomes have none."""
        rows = zip(self.rows, self.predictions, self.evidence, self.warnings, strict=True)
        return self.confidences or [
            confidence_of(task, row, Outcome(prediction, "", evidence, frozenset(warnings)))
            for row, prediction, evidence, warnings in rows
        ]

    def reviewed(self, task: AnyTask, reviewer: Reviewer) -> Self:
        """Return these predictions with their confidences and `needs_review`."""
        confidences = self.row_confidences(task)
        needs_review = list(map(reviewer.needs_review, confidences, self.warnings))
        return self._replace(confidences=confidences, needs_review=needs_review)

    @property
    def rows(self) -> list[Any]:
        return [item.row for item in self.items]

    def with_evidence(self) -> tuple[list[Any], list[Any]]:
        """Return the rows that the model was run on, and their evidence. A blank row has none."""
        kept = [index for index, evidence in enumerate(self.evidence) if evidence is not None]
        return [self.items[index].row for index in kept], [self.evidence[index] for index in kept]


class _StoredNeighbour(BaseModel):
    """Describes a neighbour as a file of predictions stores it."""

    row: int | str = Field(validation_alias=AliasChoices("row", "id"))
    target: str
    score: float
    label: str | None = None


_STORED_NEIGHBOURS = TypeAdapter(list[list[_StoredNeighbour]])
_STORED_CONFIDENCES = TypeAdapter(list[Probability])
_STORED_MARKS = TypeAdapter(list[bool])
_ACCEPTED_DIGITS = 4


def summarise(task: AnyTask, predicted: Predicted, groups: Mapping[str, Sequence[int]] | None = None) -> Metrics:
    """Return what `gen evaluate` prints: the scores of all rows, of the baselines, and of each group of rows."""
    rows = predicted.rows
    metric = task.metric()
    statistics = list(map(metric.statistics, rows, predicted.predictions))
    metrics = metric.summary(statistics)
    if predicted.evidence:
        metrics |= task.diagnose(*predicted.with_evidence())
    if len(set(predicted.confidences)) > 1:
        ordered = [statistics[row] for row in sorted(range(len(rows)), key=predicted.confidences.__getitem__)]
        halves = {"lower_half": ordered[: len(rows) // 2], "upper_half": ordered[len(rows) // 2 :]}
        metrics["by_confidence"] = {name: metric.summary(half)[metric.main] for name, half in halves.items()}
    if predicted.needs_review:
        metrics["accepted"] = _accepted(task, predicted)
    baselines = {name: metric.evaluate(rows, guesses) for name, guesses in task.baselines(predicted.items).items()}
    metrics |= {"rows": len(rows), "baselines": baselines, "signature": metric.signature}
    if groups:
        metrics["by"] = {
            value: metric.summary(statistics[row] for row in group) | {"rows": len(group)}
            for value, group in groups.items()
        }
    return metrics


def _accepted(task: AnyTask, predicted: Predicted) -> Metrics:
    """Return the fraction of the rows that need no review, and the fraction of those that are correct."""
    metric = task.metric()
    rows = zip(predicted.rows, predicted.predictions, predicted.needs_review, strict=True)
    accepted = [metric.judged(row, prediction) for row, prediction, needs_review in rows if not needs_review]
    correct = sum(result.is_correct(task.config.review.min_score) for result in accepted)
    return {
        "fraction": round(len(accepted) / len(predicted.items), _ACCEPTED_DIGITS),
        "precision": round(correct / len(accepted), _ACCEPTED_DIGITS) if accepted else None,
    }


def dev_results(task: AnyTask, predicted: Predicted, *, is_fold: bool = False) -> DevResults:
    """Return what review needs to know about these predictions. A row that is always reviewed is left out."""
    metric = task.metric()
    kept = [index for index, warnings in enumerate(predicted.warnings) if ALWAYS_REVIEWED.isdisjoint(warnings)]
    results = [metric.judged(predicted.items[index].row, predicted.predictions[index]) for index in kept]
    confidences = predicted.row_confidences(task)
    return DevResults(
        confidences=[confidences[index] for index in kept],
        are_exact=[result.is_exact for result in results],
        scores=[result.score for result in results],
        is_fold=is_fold,
    )


def groups_of(records: Sequence[Record], field: str) -> dict[str, list[int]]:
    """Return the positions of the rows that have each value of the field."""
    groups = defaultdict(list)
    for position, (location, fields) in enumerate(records):
        if field not in fields:
            raise GenError(f"{location}: no field {field!r} for --by; {suggest(field, fields)}")
        value = number_as_text(fields[field])
        key = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        groups[key].append(position)
    return dict(sorted(groups.items()))


def write_predictions(path: Path, predicted: Predicted, k: int) -> None:
    """Write scored rows under the task's field names, with their warnings and the neighbours that they were shown."""
    rows = [
        item.row.model_dump(mode="json", exclude_unset=True)
        | {"prediction": to_jsonable_python(prediction), "neighbours": listed(item.neighbours[:k])}
        for item, prediction in zip(predicted.items, predicted.predictions, strict=True)
    ]
    for position, warnings in enumerate(predicted.warnings):
        rows[position][WARNINGS_FIELD] = warnings
    for position, confidence in enumerate(predicted.confidences):
        rows[position][CONFIDENCE_FIELD] = confidence
    write_rows(path, [rows])


def read_predictions(reader: RowReader[Any], path: Path, also: Collection[str] = ()) -> tuple[list[Record], Predicted]:
    """Read rows that hold gold fields and a `prediction`, and return their records and predictions.

    If the rows also have input fields and `neighbours`, those are read for the baselines.
    """
    task = reader.task
    records = list(reader.predictions(path, also))
    row_type = task.row_type
    renamed = task.config.data.fields
    good = [record for record in records if isinstance(record, Record)]
    if get_origin(task.prediction_type) is list and good and unflat("prediction", good[0].fields, ENTITY_FIELDS):
        bad = [record for record in records if isinstance(record, BadRow)]
        records = [*bad, *with_entities_gathered(good)]
    if isinstance(task, FillsColumns):
        records = [_with_record(record) if isinstance(record, Record) else record for record in records]
        predicted_columns = (name for record in good for name in record_fields("prediction", record.fields))
        task = task.with_filled_columns(task.filled_columns() or list(dict.fromkeys(predicted_columns)))
    reshaped = [row_type.reshaped(record.fields) for record in records if isinstance(record, Record)]
    templates = task.config.data.templates
    columns = {name: {name, renamed.get(name), *columns_of(templates.get(name, ""))} for name in task.input_fields}
    # An input field is read only if every row has a column for it.
    inputs = [name for name, accepted in columns.items() if all(accepted & values.keys() for values in reshaped)]
    needed = [*row_type.gold_fields, *inputs]
    fields = FieldMap(row_type, needed, renamed, row_type.optional_gold_fields, templates, gathered_columns(task))
    has_inputs = len(inputs) == len(task.input_fields)
    adapter = TypeAdapter(Text if task.prediction_type is str else task.prediction_type)

    def with_prediction(record: Record, row: Any) -> tuple[Record, Any, Any] | BadRow:
        remedy = "Give rows as `gen generate` writes them."
        if "prediction" not in record.fields:
            return BadRow(f"{record.place}: no field 'prediction'. {remedy}", record.fields)
        is_blank = row.is_blank() if has_inputs else "blank" in str(record.fields.get(WARNINGS_FIELD))
        if is_blank and record.fields["prediction"] in (None, ""):
            return record, row, task.blank_prediction()
        try:
            value = unflat("prediction", record.fields, prediction_fields(task)) or record.fields["prediction"]
            value = value if task.prediction_type is str else from_cell(value)
            if prediction_fields(task) and not isinstance(value, dict):  # another tool's label, with no score
                value = {prediction_fields(task)[0]: value}
            return record, row, adapter.validate_python(value)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            return BadRow(f"{record.place}: field 'prediction': {reason}. {remedy}", record.fields)

    rows = (parsed if isinstance(parsed, BadRow) else with_prediction(*parsed) for parsed in fields.rows(records))
    read = list(reader.bad_rows.without(rows))
    kept = [record for record, _, _ in read]
    predictions = [prediction for _, _, prediction in read]
    chosen = map(task.chosen_labels, predictions) if isinstance(task, ChoosesLabels) else ()
    respelled = task.respeller(Counter(label for labels in chosen for label, _ in labels))
    items = list(map(Item, (respelled(row) for _, row, _ in read), _neighbours(kept)))
    needs_review = _column(kept, REVIEW_FIELD, _STORED_MARKS)
    has_confidence = needs_review or task.has_confidence
    confidences = _column(kept, CONFIDENCE_FIELD, _STORED_CONFIDENCES) if has_confidence else []
    return kept, Predicted(items, predictions, confidences=confidences, needs_review=needs_review)


def stored_predictions(task: AnyTask, path: Path) -> tuple[list[Record], Predicted]:
    """Read a file that `write_predictions` wrote. It has the task's own field names, whatever the config says."""
    config = task.config.updated({"data.fields": {}, "data.templates": {}, "data.encoding": "utf-8"})
    return read_predictions(RowReader(task.replaced(config=config)), path)


def _column(records: Sequence[Record], name: str, adapter: TypeAdapter[list[Any]]) -> list[Any]:
    """Return a column that `gen generate` wrote, if every row has a valid value. A user's column may hold anything."""
    try:
        return adapter.validate_python([record.fields.get(name) for record in records])
    except ValidationError:
        return []


def _with_record(record: Record) -> Record:
    return record._replace(fields=with_record("prediction", record.fields))


def _neighbours(records: Sequence[Record]) -> list[list[Retrieved]]:
    """Return the neighbours that `--explain` wrote, if every row has them. A user's column may hold anything."""
    try:
        found = _STORED_NEIGHBOURS.validate_python([from_cell(record.fields.get("neighbours")) for record in records])
    except ValidationError:
        return [[] for _ in records]
    return [[Retrieved(**dict(neighbour)) for neighbour in neighbours] for neighbours in found]


def tune(task: AnyTask, scored: dict[str, Predicted]) -> tuple[AnyTask, dict[str, Predicted]]:
    """Measure thresholds and calibration on dev. Return the task that has them, and its predictions with them."""
    if not ((dev := scored.get("dev")) and task.implements(Task.measure)):
        return task, scored
    tuned = task.replaced(stored_measurements=task.measure(*dev.with_evidence()))

    def decided(predicted: Predicted) -> Predicted:
        rows = zip(predicted.rows, predicted.evidence, predicted.predictions, strict=True)
        predictions = [before if evidence is None else tuned.decide(row, evidence) for row, evidence, before in rows]
        if not task.implements(Task.confidence):
            return predicted._replace(predictions=predictions)
        rows = zip(predicted.rows, predicted.evidence, predictions, strict=True)
        confidences = [0.0 if evidence is None else tuned.confidence(row, evidence, own) for row, evidence, own in rows]
        return predicted._replace(predictions=predictions, confidences=confidences)

    return tuned, {name: decided(predicted) for name, predicted in scored.items()}
