"""Defines an entry, which is a name or a record in the form in which it is compared."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from gen.io.values import Number, from_cell, number_as_text, plain
from templates.text.tokens import one_line

Entry = str | dict[str, str]

# These number the rows, and say nothing of what a row is about. A `tax_id` does, and is compared.
_ROW_ID = re.compile(
    r"_*((rec|record|row)[ _]?)?(id|uuid|guid)|_*(index|idx)_*|row[ _]?(number|num|no)?|unnamed: 0|column 1"
)


def as_entry(value: Any) -> Entry:
    """Convert a cell or a record to an entry, without its empty fields.

    >>> as_entry({"name": "Acme  Ltd", "staff": 12.0, "fax": None, "city": ""})
    {'name': 'Acme Ltd', 'staff': '12'}
    """
    if not isinstance(record := from_cell(value), Mapping):
        return _value_text(value)
    return {one_line(str(name)): text for name, cell in record.items() if (text := _value_text(cell))}


def entry_text(entry: Entry, *, names: bool = True) -> str:
    """Return an entry as one line, with the names of its fields if `names` is true.

    >>> entry_text({"name": "Acme Ltd", "staff": "12"})
    'name: Acme Ltd; staff: 12'
    """
    if isinstance(entry, str):
        return entry
    return "; ".join(f"{name}: {text}" if names else text for name, text in entry.items())


def entry_key(entry: Entry) -> str:
    """Return a text that is the same for records that differ only in the order of their fields."""
    return entry_text(entry if isinstance(entry, str) else dict(sorted(entry.items())))


def is_row_id(name: str) -> bool:
    """Return whether a column's name says that it only numbers the rows."""
    return bool(_ROW_ID.fullmatch(name.strip().lower()))


def arranged(entry: Entry, order: Sequence[str]) -> Entry:
    """Return a record with the fields in `order` first. Its other fields follow, except for row ids."""
    if isinstance(entry, str):
        return entry
    names = dict.fromkeys([*order, *(name for name in entry if not is_row_id(name))])
    return {name: entry[name] for name in names if name in entry} or entry


def _value_text(value: Any) -> str:
    if (value := number_as_text(plain(value))) is None:
        return ""
    is_nested = isinstance(value, list | dict)
    return one_line(json.dumps(value, ensure_ascii=False, default=_nested) if is_nested else str(value))


def _nested(value: Any) -> Any:
    return float(value) if isinstance(value, Number) else str(value)
