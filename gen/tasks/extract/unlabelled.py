"""Tells which rows in a file of predictions nobody has filled in, so that they do not count as errors."""

from collections.abc import Iterable
from itertools import chain
from math import ceil
from typing import NamedTuple

from gen.io.flat import record_fields, with_record
from gen.io.layouts import Fields, Wanted
from gen.io.records import Record
from gen.io.values import as_text, from_cell
from gen.tasks.extract.columns import COMPARED_ROWS, can_compare, look_unlabelled
from gen.tasks.extract.rows import ExtractRow, is_empty_cell
from gen.utils.console import counted, log

_PREDICTION = "prediction"


class _Row(NamedTuple):
    text: str
    is_empty: bool
    is_predicted: bool  # whether any field has a predicted value


def unlabelled_predictions(records: Iterable[Record], wanted: Wanted) -> set[int]:
    """Return the positions of the rows that are not to be scored. A file without predictions has none.

    `extract.empty_rows` decides what a row with no gold value means. If it is not set, the rows decide.
    """
    settings = wanted.source.config.extract
    records = iter(records)
    first = next(records, None)
    if first is None or not record_fields(_PREDICTION, first.fields):
        return set()
    rows = [_row(record.fields, settings.fields, wanted) for record in chain([first], records)]
    empty = {position for position, row in enumerate(rows) if row.is_empty}
    if not empty or not (settings.empty_rows == "unlabelled" or _seem_unlabelled(rows)):
        return set()
    found = f"{wanted.source.name}: {counted(len(empty), 'row[ has|s have] no gold value')}"
    if settings.empty_rows == "absent":
        log.warning(f"{found}. If nobody has filled such rows in yet, add extract.empty_rows=unlabelled.")
        return set()
    log.warning(f"{found}. Such rows are not scored. If they have nothing to extract, add extract.empty_rows=absent.")
    return empty


def _row(fields: Fields, given_names: list[str], wanted: Wanted) -> _Row:
    names = given_names or record_fields(_PREDICTION, fields)
    cells = ExtractRow.reshaped(fields)
    prediction = from_cell(with_record(_PREDICTION, fields).get(_PREDICTION))
    is_empty = any(name in cells for name in names) and all(is_empty_cell(cells.get(name)) for name in names)
    return _Row(as_text(cells.get(wanted.text)), is_empty, isinstance(prediction, dict) and any(prediction.values()))


def _seem_unlabelled(rows: list[_Row]) -> bool:
    """Judge the empty rows by their texts or, if there are too few or no texts, by whether most have a prediction."""
    sample = rows[:: ceil(len(rows) / COMPARED_ROWS)]
    are_empty = [row.is_empty for row in sample]
    if can_compare(are_empty) and any(row.text for row in sample):
        return look_unlabelled([row.text for row in sample], are_empty)
    are_predicted = [row.is_predicted for row in rows if row.is_empty]
    return 2 * sum(are_predicted) > len(are_predicted)
