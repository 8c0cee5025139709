"""A name or a record, as it is compared."""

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
    """A cell or a record as an entry, without its empty fields.

    >>> as_entry({"name": "Acme  Ltd", "staff": 12.0, "fax": None, "city": ""})
    {'name': 'Acme Ltd', 'staff': '12'}
    """
    if not isinstance(record := from_cell(value), Mapping):
        return _value_text(value)
    return {one_line(str(name)): text for name, each in record.items() if (text := _value_text(each))}


def entry_text(entry: Entry, *, names: bool = True) -> str:
    """
    >>> entry_text({"name": "Acme Ltd", "staff": "12"})
    'name: Acme Ltd; staff: 12'
    """
    if isinstance(entry, str):
        return entry
    return "; ".join(f"{name}: {text}" if names else text for name, text in entry.items())


def entry_key(entry: Entry) -> str:
    """A text that is the same for records that differ only in the order of their fields."""
    return entry_text(entry if isinstance(entry, str) else dict(sorted(entry.items())))


def is_row_id(name: str) -> bool:
    return bool(_ROW_ID.fullmatch(name.strip().lower()))


def arranged(entry: Entry, order: Sequence[str]) -> Entry:
    """A record with its fields in this order, then its others, and without any id that the order lacks."""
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
