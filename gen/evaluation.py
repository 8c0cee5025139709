"""Predictions to the object that `gen evaluate` prints."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from gen.errors import GenError, suggest
from gen.reading.bad_rows import BadRows
from gen.reading.fields import FieldMap
from gen.reading.json_files import from_cell
from gen.reading.records import Record
from gen.tasks import AnyTask
from gen.tasks.base import Item, Metrics
from gen.writing.output import write_rows
from retrieval import Neighbour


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
    source: str = ""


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
        value = fields[field]
        groups[value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)].append(position)
    return dict(sorted(groups.items()))


def score_group(task: AnyTask, predicted: Predicted, group: Sequence[int]) -> Metrics:
    rows = [predicted.items[position].row for position in group]
    return task.score(rows, [predicted.predictions[position] for position in group]) | {"rows": len(group)}


def write_predictions(path: Path, predicted: Predicted) -> None:
    """Under the task's field names, and with the neighbours' sources."""
    rows = (
        item.row.model_dump(mode="json", exclude_unset=True)
        | {"prediction": to_jsonable_python(prediction), "neighbours": [each._asdict() for each in item.neighbours]}
        for item, prediction in zip(predicted.items, predicted.predictions, strict=True)
    )
    write_rows(path, [list(rows)])


def read_predictions(task: AnyTask, records: Sequence[Record], renamed: Mapping[str, str]) -> Predicted:
    """Rows that hold gold fields and a `prediction`. Inputs and `neighbours`, if there, give the baselines."""
    inputs = [
        field for field in task.input_fields if all({field, renamed.get(field)} & r.fields.keys() for r in records)
    ]
    fields = FieldMap(task.row_type, [*task.scoring_fields, *inputs], renamed, task.optional_gold_fields)
    prediction_type, neighbours_type = TypeAdapter(task.prediction_type), TypeAdapter(list[_Listed])
    explained = all("neighbours" in record.fields for record in records)
    items = []
    for record, row in BadRows().without(fields.rows(records)):
        listed = _field(record, "neighbours", neighbours_type) if explained else []
        items.append(Item(row, [Neighbour(**vars(each)) for each in listed]))
    is_text = task.prediction_type is str
    return Predicted(items, [_field(record, "prediction", prediction_type, is_text=is_text) for record in records])


def _field(record: Record, name: str, field_type: TypeAdapter[Any], *, is_text: bool = False) -> Any:
    remedy = "Give rows as `gen generate` writes them."
    if name not in record.fields:
        raise GenError(f"{record.place}: no field {name!r}. {remedy}")
    try:
        value = record.fields[name]
        return field_type.validate_python(value if is_text else from_cell(value))
    except ValidationError as error:
        raise GenError(f"{record.place}: field {name!r}: {error.errors()[0]['msg']}. {remedy}") from error
