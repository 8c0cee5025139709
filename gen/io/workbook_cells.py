"""Keeps the types of cells, and the name of their sheet, on the way from one workbook to another."""

from collections.abc import Mapping
from datetime import date, time, timedelta
from typing import Any, Self

SHEET_KEY = "\0sheet"  # no column of a workbook has this name
_CELL_KEY = "\0cell"
_ISO_DATE_AND_TIME = "yyyy-mm-dd h:mm:ss"


class Cell(str):
    """Holds the text of a workbook's cell, with its sheet and its typed value.

    Attributes:
        sheet: the name of its sheet.
        value: the number or truth value that the cell holds, or None for a text. Excel holds a date as a number.
        number_format: the format in which Excel shows that value.
    """

    __slots__ = ("number_format", "sheet", "value")

    sheet: str
    value: float | None
    number_format: str

    @classmethod
    def of(cls, text: str, sheet: str, value: Any, number_format: str) -> Self:
        """Return a text with the value that openpyxl has read for it."""
        cell = cls(text)
        cell.sheet = sheet
        cell.value = value if isinstance(value, int | float) else None
        cell.number_format = number_format
        if isinstance(value, date | time | timedelta):
            from openpyxl.styles.numbers import is_date_format
            from openpyxl.utils.datetime import to_excel

            cell.value = to_excel(value)
            cell.number_format = number_format if is_date_format(number_format) else _ISO_DATE_AND_TIME
        return cell


def with_cell_types(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row in a form that JSON can hold, and from which `write_workbook` restores its cells."""
    stored = dict(row)
    for name, cell in row.items():
        if isinstance(cell, Cell):
            stored[SHEET_KEY] = cell.sheet
            if cell.value is not None:
                stored[name] = {_CELL_KEY: [cell.value, cell.number_format]}
    return stored


def typed_value(stored: Any) -> tuple[Any, str] | None:
    """Return the value and the number format that `with_cell_types` has stored, or None for any other value."""
    if not (isinstance(stored, dict) and _CELL_KEY in stored):
        return None
    value, number_format = stored[_CELL_KEY]
    return value if isinstance(value, int) else float(value), number_format
