"""Writes Excel workbooks."""

import errno
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile

from gen.errors import GenError
from gen.io.values import Number, as_text
from gen.io.workbook_cells import SHEET_KEY, typed_value

# Excel's limits.
LONGEST_CELL = 32_767
_MOST_ROWS = 1_048_576
_MOST_COLUMNS = 16_384
_MOST_DIGITS = 15

# What XML cannot hold or would change, and a text that would pass for the escape of such a character.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_END_OF_SHEET = b"</worksheet>"


def write_workbook(rows: Callable[[], Iterable[Mapping[str, Any]]], file: BinaryIO) -> None:
    """Write one sheet with a header. A text is stored as text, so it is never a formula and needs no apostrophe.

    Args:
        rows: Returns the rows. It is called more than once, so that they need not be held in memory. Rows from
            `with_cell_types` keep the types of their cells and the name of their sheet.
        file: The open output.
    """
    from openpyxl import Workbook
    from openpyxl.writer.excel import ExcelWriter

    names = _checked_columns(rows())
    book = Workbook(write_only=True)
    sheet = book.create_sheet(next(iter(rows()), {}).get(SHEET_KEY, "rows"))
    sheet.freeze_panes = "A2"
    try:
        with _writing_temporary_file():
            sheet.append([_cell(sheet, name) for name in names])
            for row in rows():
                sheet.append([_cell(sheet, row.get(name)) for name in names])
            sheet.close()
            _check_complete(Path(sheet._writer.out))
        # `Workbook.save` leaves its archive open after an error, and Python then prints a traceback for it.
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:
            ExcelWriter(book, archive).save()
    except BaseException:
        _discard(sheet)
        raise


def _checked_columns(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the names of all columns, and refuse rows that Excel cannot hold."""
    names = dict[str, None]()
    number = 0
    for number, row in enumerate(rows, start=1):
        names |= dict.fromkeys(row)
        for name, value in row.items():
            stored = _stored(value)
            if isinstance(stored, str) and len(stored.encode("utf-16-le")) > 2 * LONGEST_CELL:
                raise GenError(
                    f"{name!r} of row {number:,} is over the {LONGEST_CELL:,} characters of a workbook's cell."
                )
    names.pop(SHEET_KEY, None)
    if number >= _MOST_ROWS or len(names) > _MOST_COLUMNS:
        raise GenError(f"a sheet holds {_MOST_ROWS - 1:,} rows and {_MOST_COLUMNS:,} columns, and there are more.")
    return list(names)


@contextmanager
def _writing_temporary_file() -> Iterator[None]:
    """Report a failed write in the temporary folder, where openpyxl builds a sheet before it compresses it."""
    try:
        yield
    except Exception as error:
        # openpyxl uses lxml if it is installed, and lxml raises its own error in place of OSError.
        if not isinstance(error, OSError) and type(error).__name__ != "SerialisationError":
            raise
        code = getattr(error, "errno", None) or getattr(errno, str(error).removeprefix("IO_"), None)
        folder = f" {tempfile.tempdir}" if tempfile.tempdir else ""
        raise GenError(
            f"cannot write to the temporary folder{folder}: {os.strerror(code) if code else error}. Free some space "
            "there or set TMPDIR to another folder, and run the same command again."
        ) from error


def _check_complete(path: Path) -> None:
    """Raise if the sheet's XML is truncated. lxml does not report a failure of its last write."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_END_OF_SHEET), 0))
        if file.read() != _END_OF_SHEET:
            raise OSError("the sheet was written only in part")


def _discard(sheet: Any) -> None:
    """Close the streams of a failed sheet, which would print tracebacks when collected, and delete its file."""
    for stream in (sheet._rows, sheet._writer):
        with suppress(Exception):
            stream.close()
    with suppress(Exception):
        sheet._writer.cleanup()


def _cell(sheet: Any, value: Any) -> Any:
    from openpyxl.cell import WriteOnlyCell

    stored, number_format = typed_value(value) or (_stored(value), _with_its_decimals(value))
    cell = WriteOnlyCell(sheet, stored)
    if isinstance(stored, str):
        cell.data_type = "s"
    elif number_format:
        cell.number_format = number_format
    return cell


def _with_its_decimals(value: Any) -> str | None:
    """Return the number format that shows a JSON number with all its decimals, if it is written with any.

    >>> _with_its_decimals(Number("1.00")), _with_its_decimals(Number("1e-3")), _with_its_decimals(7)
    ('0.00', None, None)
    """
    decimals = str(value).partition(".")[2] if isinstance(value, Number) else ""
    return f"0.{'0' * len(decimals)}" if decimals.isdecimal() and len(decimals) < _MOST_DIGITS else None


def _stored(value: Any) -> str | float | None:
    """Return a number as a number where Excel keeps its digits, and anything else as escaped text."""
    if value is None or (isinstance(value, int) and abs(value) < 10**_MOST_DIGITS):
        return value
    if isinstance(value, Number) and value.fits_a_float:
        return float(value)
    return _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", as_text(value))
