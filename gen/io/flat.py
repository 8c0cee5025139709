"""Converts a prediction to and from flat columns of a table, which a person can sort and filter."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isfinite
from typing import Any

from gen.io.records import Record
from gen.io.values import Number, from_cell

ENTITY_FIELDS = ("text", "label", "start", "end", "score", "row")  # the last counts the input's rows, from 1
_DECIMALS = 4  # of a score


def flat_names(name: str, fields: Iterable[str]) -> list[str]:
    """Return the column name for each field of an object.

    >>> flat_names("prediction", ["text", "start"])
    ['prediction', 'prediction_start']
    """
    return [f"{name}_{field}" if index else name for index, field in enumerate(fields)]


def flat(name: str, value: Mapping[str, Any] | None, fields: Sequence[str]) -> dict[str, Any]:
    """Return an object as columns. Its first field gets `name` itself, and those that `fields` lacks come last."""
    keys = list(dict.fromkeys([*fields, *(value or ())]))
    return dict(zip(flat_names(name, keys), map((value or {}).get, keys), strict=True))


def rounded(value: Any) -> Any:
    """Return a value with the same number of decimals in each of its scores.

    >>> rounded({"score": 1.0, "start": 3, "alternatives": [{"score": 1 / 3}]})
    {'score': 1.0000, 'start': 3, 'alternatives': [{'score': 0.3333}]}
    """
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return Number(f"{value:z.{_DECIMALS}f}") if isinstance(value, float) and isfinite(value) else value


def unflat(name: str, row: Mapping[str, Any], fields: Sequence[str]) -> dict[str, Any] | None:
    """Return the object that a row's flat columns stand for, or None if any column is missing."""
    names = flat_names(name, fields)
    if not names or isinstance(row.get(name), dict | list) or any(column not in row for column in names):
        return None
    values = {field: row[column] for field, column in zip(fields, names, strict=True)}
    return {field: None if value == "" and field != fields[0] else value for field, value in values.items()}


def flat_record(name: str, record: Mapping[str, Any] | None, fields: Sequence[str]) -> dict[str, Any]:
    """Return a record of scored values as two columns for each field.

    >>> flat_record("prediction", {"date": {"value": "May 5", "score": 0.9}}, ["date"])
    {'prediction_date': 'May 5', 'prediction_date_score': 0.9}
    """
    columns = dict[str, Any]()
    for field in fields:
        scored = (record or {}).get(field) or {}
        columns[f"{name}_{field}"] = scored.get("value")
        columns[f"{name}_{field}_score"] = scored.get("score")
    return columns


def record_fields(name: str, row: Mapping[str, Any]) -> list[str]:
    """Return the fields of the record that a row holds, under `name` or as `flat_record` writes it."""
    if isinstance(record := from_cell(row.get(name)), dict):
        return list(record)
    fields = [column.removeprefix(f"{name}_") for column in row if column.startswith(f"{name}_")]
    return [field for field in fields if not (field.endswith("_score") and field.removesuffix("_score") in fields)]


def with_record(name: str, row: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a row with the record that its flat columns stand for, if it has such columns."""
    if name in row or not (fields := record_fields(name, row)):
        return row
    record = dict[str, Any]()
    for field in fields:
        value = row[f"{name}_{field}"]
        score = row.get(f"{name}_{field}_score")
        record[field] = None if value in (None, "") else {"value": value, "score": None if score == "" else score}
    return {**row, name: record}


def with_entities_gathered(records: Iterable[Record]) -> Iterator[Record]:
    """Return one record for each text, from a table that has one for each entity, in any order."""
    texts: dict[Any, tuple[Record, list[Any]]] = {}
    for record in records:
        entity = unflat("prediction", record.fields, ENTITY_FIELDS) or {}
        _, entities = texts.setdefault(entity.pop("row", None), (record, []))
        entities += [entity] if entity.get("label") else []
    return (Record(record.place, {**record.fields, "prediction": entities}) for record, entities in texts.values())
