"""The values of a record, whatever its format: what is missing, what is a number, and what is a list."""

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
_SURROGATE = re.compile("[\ud800-\udfff]")
_PRINTED_BY_PYTHON = re.compile(r"""[\[{(\s]+['"]""")


class Number(Decimal):
    """A JSON number with a fraction or an exponent. It keeps its spelling, of which a float would lose digits."""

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
    """A value of pandas, NumPy or Arrow as one of Python's. A missing value is None.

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
    """A number as its text, without the `.0` that pandas gives it in a column with a gap. Other values stay.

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
    """The list or record that a table's cell holds, as JSON or as pandas writes it. Anything else stays as it is.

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
    if not isinstance(cell, str):
        return cell
    if isinstance(value := from_cell(cell.strip() or "[]"), str):
        raise ValueError("This must be a list. In a cell, write it as JSON, with double quotes")
    return value


def looks_like_a_list(cell: str) -> bool:
    """
    >>> looks_like_a_list("['Oslo' 'in Oslo']"), looks_like_a_list("[sic]")
    (True, False)
    """
    return cell.lstrip().startswith(("[", "{")) and bool(_PRINTED_BY_PYTHON.match(cell))


def fault_of(value: Any) -> str | None:
    """Why a JSON value can be neither read by a model nor written out again, if it cannot."""
    level = [value]
    for _ in range(DEEPEST + 1):
        if any(isinstance(each, str) and not each.isascii() and _SURROGATE.search(each) for each in level):
            return "a text holds half of a surrogate pair, as a cut emoji leaves. Mend or remove this row."
        nested = [each for each in level if isinstance(each, dict | list)]
        if not nested:
            return None
        level = [part for each in nested for part in (chain(each, each.values()) if isinstance(each, dict) else each)]
    return f"JSON may be nested up to {DEEPEST} deep. Flatten or remove this row."


def _from_repr(cell: str) -> Any:
    """The value that Python prints in just this way. Parsing alone would read NumPy's `['a' 'b']` as `ab`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(cell.strip())
    except (SyntaxError, TypeError, MemoryError, *JSON_ERRORS):
        return cell
    return plain(value) if isinstance(value, list | dict) and repr(value) == cell.strip() else cell


def as_text(value: Any) -> str:
    """A value as a table's cell holds it: a text as it is, nothing for None, and anything else as JSON."""
    if not isinstance(value, str | int | float | Decimal | list | dict | None):
        value = _jsonable(value)
    return value if isinstance(value, str) else "" if value is None else as_json(value)


def as_json(value: Any) -> str:
    """A value as JSON. The standard library cannot write a decimal's own digits."""
    return simplejson.dumps(value, ensure_ascii=False, ignore_nan=True, encoding=None, default=_jsonable)  # type: ignore[call-overload, no-any-return, unused-ignore]


def _jsonable(value: Any) -> Any:
    """A JSON value for our own predictions, and for Parquet's dates and bytes."""
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)
