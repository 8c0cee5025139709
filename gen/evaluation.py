"""Predictions to the object that `gen evaluate` prints."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from gen.errors import GenError, suggest
from gen.reading.fields import FieldMap
from gen.reading.reader import Reader
from gen.reading.records import BadRow, Record
from gen.reading.values import Text, from_cell, number_as_text
from gen.retrieving.items import listed
from gen.retrieving.rows import Retrieved
from gen.tasks import AnyTask
from gen.tasks.base import Item, Metrics
from gen.writing.output import write_rows


class Predicted(NamedTuple):
    items: Sequence[Item[Any]]
    predictions: Sequence[Any]
    evidence: Sequence[Any] = ()  # a file has none

    @property
    def rows(self) -> list[Any]:
        return [item.row for item in self.items]


class _Listed(BaseModel):
    row: int | str = Field(validation_alias=AliasChoices("row", "id"))
    target: str
    score: float
    label: str | None = None


_LISTED = TypeAdapter(list[list[_Listed]])


def summarise(task: AnyTask, predicted: Predicted) -> Metrics:
    rows = predicted.rows
    baselines = {name: task.score(rows, guesses) for name, guesses in task.baselines(predicted.items).items()}
    details = task.diagnose(rows, predicted.evidence) if predicted.evidence else {}
    metrics = task.score(rows, predicted.predictions) | details
    return metrics | {"rows": len(rows), "baselines": baselines, "signature": task.signature()}


def groups_of(records: Sequence[Record], field: str) -> dict[str, list[int]]:
    """The positions of the rows that have each value of the field."""
    groups = defaultdict(list)
    for position, (place, fields) in enumerate(records):
        if field not in fields:
            raise GenError(f"{place}: no field {field!r} for --by; {suggest(field, fields)}")
        value = number_as_text(fields[field])
        groups[value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)].append(position)
    return dict(sorted(groups.items()))


def score_group(task: AnyTask, predicted: Predicted, group: Sequence[int]) -> Metrics:
    rows = [predicted.items[position].row for position in group]
    return task.score(rows, [predicted.predictions[position] for position in group]) | {"rows": len(group)}


def write_predictions(path: Path, predicted: Predicted, k: int) -> None:
    """Under the task's field names, and with the neighbours that the model was shown."""
    rows = (
        item.row.model_dump(mode="json", exclude_unset=True)
        | {"prediction": to_jsonable_python(prediction), "neighbours": listed(item.neighbours[:k])}
        for item, prediction in zip(predicted.items, predicted.predictions, strict=True)
    )
    write_rows(path, [list(rows)])


def read_predictions(reader: Reader[Any], path: Path, also: Collection[str] = ()) -> tuple[list[Record], Predicted]:
    """Rows that hold gold fields and a `prediction`. Inputs and `neighbours`, if there, give the baselines."""
    task, records = reader.task, list(reader.predictions(path, also))
    renamed, whole = (
        task.config.data.fields,
        [task.reshaped(each.fields) for each in records if isinstance(each, Record)],
    )
    inputs = [field for field in task.input_fields if all({field, renamed.get(field)} & each.keys() for each in whole)]
    fields = FieldMap(task.row_type, [*task.scoring_fields, *inputs], renamed, task.optional_gold_fields, task.reshaped)
    adapter = TypeAdapter(Text if task.prediction_type is str else task.prediction_type)

    def with_prediction(record: Record, row: Any) -> tuple[Record, Any, Any] | BadRow:
        remedy = "Give rows as `gen generate` writes them."
        if "prediction" not in record.fields:
            return BadRow(f"{record.place}: no field 'prediction'. {remedy}", record.fields)
        try:
            value = record.fields["prediction"]
            return record, row, adapter.validate_python(value if task.prediction_type is str else from_cell(value))
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            return BadRow(f"{record.place}: field 'prediction': {reason}. {remedy}", record.fields)

    rows = (each if isinstance(each, BadRow) else with_prediction(*each) for each in fields.rows(records))
    read = list(reader.bad_rows.without(rows))
    kept = [record for record, _, _ in read]
    items = list(map(Item, (row for _, row, _ in read), _neighbours(kept)))
    return kept, Predicted(items, [prediction for _, _, prediction in read])


def _neighbours(records: Sequence[Record]) -> list[list[Retrieved]]:
    """None unless every row has them as `--explain` writes them: a user's column of that name may hold anything."""
    try:
        found = _LISTED.validate_python([from_cell(record.fields.get("neighbours")) for record in records])
    except ValidationError:
        return [[] for _ in records]
    return [[Retrieved(**dict(neighbour)) for neighbour in each] for each in found]
