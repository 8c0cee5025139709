"""Scores predictions, tunes a task on dev, and reads and writes files of predictions."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, get_origin

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from gen.config.field_templates import columns_of
from gen.config.schema import Probability
from gen.datasets.fields import FieldMap
from gen.datasets.items import listed
from gen.datasets.reader import RowReader
from gen.errors import GenError, suggest
from gen.inference.output_rows import CONFIDENCE_FIELD, WARNINGS_FIELD, prediction_fields
from gen.io.flat import ENTITY_FIELDS, unflat, with_entities_gathered
from gen.io.output import write_rows
from gen.io.records import BadRow, Record
from gen.io.values import Text, from_cell, number_as_text
from gen.tasks.base import AnyTask, Task
from gen.types import Item, Metrics, Outcome, Retrieved


class Predicted(NamedTuple):
    """Holds items with their predictions, and the evidence from which the task made each prediction."""

    items: Sequence[Item[Any]]
    predictions: Sequence[Any]
    evidence: Sequence[Any] = ()  # empty for predictions that were read from a file
    warnings: Sequence[Sequence[str]] = ()  # of each row, or empty if they are not known
    confidences: Sequence[float] = ()  # likewise

    @classmethod
    def of(cls, items: Sequence[Item[Any]], outcomes: Sequence[Outcome[Any]]) -> Self:
        predictions = [outcome.prediction for outcome in outcomes]
        warnings = [outcome.listed_warnings() for outcome in outcomes]
        confidences = [outcome.confidence for outcome in outcomes if outcome.confidence is not None]
        return cls(items, predictions, [outcome.evidence for outcome in outcomes], warnings, confidences)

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
    baselines = {name: metric.evaluate(rows, guesses) for name, guesses in task.baselines(predicted.items).items()}
    metrics |= {"rows": len(rows), "baselines": baselines, "signature": metric.signature}
    if groups:
        metrics["by"] = {
            value: metric.summary(statistics[row] for row in group) | {"rows": len(group)}
            for value, group in groups.items()
        }
    return metrics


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
    reshaped = [row_type.reshaped(record.fields) for record in records if isinstance(record, Record)]
    templates = task.config.data.templates
    columns = {name: {name, renamed.get(name), *columns_of(templates.get(name, ""))} for name in row_type.input_fields}
    # An input field is read only if every row has a column for it.
    inputs = [name for name, accepted in columns.items() if all(accepted & values.keys() for values in reshaped)]
    fields = FieldMap(row_type, [*row_type.gold_fields, *inputs], renamed, row_type.optional_gold_fields, templates)
    has_inputs = len(inputs) == len(row_type.input_fields)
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
            return record, row, adapter.validate_python(value if task.prediction_type is str else from_cell(value))
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            return BadRow(f"{record.place}: field 'prediction': {reason}. {remedy}", record.fields)

    rows = (parsed if isinstance(parsed, BadRow) else with_prediction(*parsed) for parsed in fields.rows(records))
    read = list(reader.bad_rows.without(rows))
    kept = [record for record, _, _ in read]
    items = list(map(Item, (row for _, row, _ in read), _neighbours(kept)))
    confidences = _confidences(kept) if task.implements(Task.confidence) else []
    return kept, Predicted(items, [prediction for _, _, prediction in read], confidences=confidences)


def _confidences(records: Sequence[Record]) -> list[float]:
    """Return the confidences that `gen generate` wrote, if every row has one. A user's column may hold anything."""
    try:
        return _STORED_CONFIDENCES.validate_python([record.fields.get(CONFIDENCE_FIELD) for record in records])
    except ValidationError:
        return []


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
