"""Converts the values of a record in any format: missing values, numbers, and lists inside cells."""

import ast
import json
import re
import warnings
from decimal import Decimal
from itertools import chain
from math import isfinite
from typing import Annotated, Any

import simplejson
from pydantic import BeforeValidator, Field
from pydantic_core import to_jsonable_python

DEEPEST = 100
TOO_DEEP = f"JSON may be nested up to {DEEPEST} deep. Flatten or remove this row."
_SURROGATE = re.compile("[\ud800-\udfff]")
_PRINTED_BY_PYTHON = re.compile(r"""[\[{(\s]+['"]""")


class Number(Decimal):
    """Holds a JSON number with a fraction or an exponent. It keeps its spelling, since a float may lose digits."""

    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def __str__(self) -> str:
        return self._spelling

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        return Number, (self._spelling,)  # Decimal's own would respell 1e5 as 1E+5

    @property
    def fits_a_float(self) -> bool:
        return Decimal(repr(float(self))) == self


# NaN and Infinity are not JSON, but Python writes them, and pandas means a missing value by NaN.
JSON = json.JSONDecoder(parse_float=Number, parse_constant=lambda _: None)
JSON_ERRORS = (ValueError, ArithmeticError, RecursionError)


def plain(value: Any) -> Any:
    """Convert a value of pandas, NumPy or Arrow to a plain Python value. A missing value becomes None.

    >>> plain({"year": float("nan"), "names": ("Ann", None)})
    {'year': None, 'names': ['Ann', None]}
    """
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    is_missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and not isfinite(value))
    return None if is_missing else value


def number_as_text(value: Any) -> Any:
    """Convert a number to text, without the `.0` that pandas adds in a column with gaps. Other values stay.

    >>> [number_as_text(value) for value in (42, 1945.0, Number("4.50"), "007", True)]
    ['42', '1945', '4.50', '007', True]
    """
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    return str(value).removesuffix(".0") if is_number else value


def _as_text(value: Any) -> Any:
    if value is None:
        raise ValueError("The value is missing")
    return number_as_text(value)


# The constraint makes pydantic read the string, and so refuse half a surrogate pair, which no tokenizer takes.
Text = Annotated[str, Field(min_length=0), BeforeValidator(_as_text)]


def from_cell(cell: Any) -> Any:
    """Parse a cell that holds a list or a record, as JSON or as pandas writes it. Other values stay.

    >>> from_cell('[[0, 5, "PER"]]'), from_cell("['Oslo', 'in Oslo']"), from_cell("[sic]"), from_cell("7")
    ([[0, 5, 'PER']], ['Oslo', 'in Oslo'], '[sic]', '7')
    """
    if not (isinstance(cell, str) and cell.lstrip().startswith(("[", "{"))):
        return cell
    try:
        value = JSON.decode(cell)
    except JSON_ERRORS:
        value = _from_repr(cell)
    return cell if fault_of(value) else value


def list_from_cell(cell: Any) -> Any:
    """Parse a cell that must hold a list. An empty cell is an empty list."""
    if not isinstance(cell, str):
        return cell
    if isinstance(value := from_cell(cell.strip() or "[]"), str):
        raise ValueError("This must be a list. In a cell, write it as JSON, with double quotes")
    return value


def looks_like_a_list(cell: str) -> bool:
    """Return whether a cell starts like a list or a dict of strings, even if it cannot be parsed.

    >>> looks_like_a_list("['Oslo' 'in Oslo']"), looks_like_a_list("[sic]")
    (True, False)
    """
    return cell.lstrip().startswith(("[", "{")) and bool(_PRINTED_BY_PYTHON.match(cell))


def fault_of(value: Any) -> str | None:
    """Return why a JSON value cannot be given to a model or written out again, or None if it can."""
    level = [value]
    for _ in range(DEEPEST + 1):
        if any(isinstance(node, str) and not node.isascii() and _SURROGATE.search(node) for node in level):
            return "a text holds half of a surrogate pair, as a cut emoji leaves. Mend or remove this row."
        nested = [node for node in level if isinstance(node, dict | list)]
        if not nested:
            return None
        level = [part for node in nested for part in (chain(node, node.values()) if isinstance(node, dict) else node)]
    return TOO_DEEP


def _from_repr(cell: str) -> Any:
    """Parse a cell only if it is exactly Python's `repr` of a value. NumPy's `['a' 'b']` would parse as `ab`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(cell.strip())
    except (SyntaxError, TypeError, MemoryError, *JSON_ERRORS):
        return cell
    return plain(value) if isinstance(value, list | dict) and repr(value) == cell.strip() else cell


def as_text(value: Any) -> str:
    """Return a value as the text of a cell. None is empty, and anything but a text is written as JSON."""
    if not isinstance(value, str | int | float | Decimal | list | dict | None):
        value = _jsonable(value)
    return value if isinstance(value, str) else "" if value is None else as_json(value)


def as_json(value: Any) -> str:
    """Return a value as JSON. This uses simplejson, because the standard library cannot keep a decimal's digits."""
    return simplejson.dumps(value, ensure_ascii=False, ignore_nan=True, encoding=None, default=_jsonable)  # type: ignore[call-overload, no-any-return, unused-ignore]


def _jsonable(value: Any) -> Any:
    """Convert a prediction, or a date or bytes from Parquet, to a value that JSON can hold."""
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)
