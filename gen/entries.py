"""A name or a record, as the text that is compared."""

import json
from collections.abc import Mapping
from math import isnan
from typing import Any

from gen.reading.json_files import from_cell
from templates.tokens import one_line


def entry_text(entry: Any, *, names: bool = True) -> str:
    """Empty fields are left out, and so are the `names` of the fields if they are not wanted.

    >>> entry_text({"name": "Acme  Ltd", "staff": 12, "fax": None, "city": ""})
    'name: Acme Ltd; staff: 12'
    """
    if isinstance(parsed := from_cell(entry), Mapping):
        entry = parsed
    else:
        return _value_text(entry)
    filled = {name: text for name, value in entry.items() if (text := _value_text(value))}
    return "; ".join(f"{one_line(str(name))}: {text}" if names else text for name, text in filled.items())


def _value_text(value: Any) -> str:
    if value is None or (isinstance(value, float) and isnan(value)):
        return ""
    return one_line(
        json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)
    )
