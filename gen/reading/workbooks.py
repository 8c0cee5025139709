"""Excel workbooks. Cells become the strings that a CSV would hold."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from typing import Any
from zipfile import ZipFile

from gen.console import say_once
from gen.errors import GenError
from gen.reading.records import LARGEST_UNSTREAMED, LONGEST_ROW, Record, Records, Source, too_long, unreadable
from gen.reading.tables import HEAD_ROWS, Fit, by_name, column_names, fit, is_empty


def read_workbook(source: Source) -> Records:
    """Of several sheets, the first whose header has the most expected names."""
    try:
        _check_size(source)
        with closing(_open(source, values=True)) as values, closing(_open(source, values=False)) as formulas:
            sheets = {sheet.title: (sheet, formulas[sheet.title]) for sheet in values.worksheets}
            fits = {title: found for title, each in sheets.items() if (found := _fit(source, *each)).width}
            if not fits:
                return
            title = max(fits, key=lambda title: (fits[title].named, values[title].sheet_state == "visible"))
            if others := [repr(other) for other in fits if other != title]:
                say_once(f"{source.name}: the sheet {title!r} is read, and not {', '.join(others)}.")
            rows = islice(_rows(source, *sheets[title]), fits[title].header, None)
            names = column_names(*next(rows), source.expected, fits[title].header)
            yield from (Record(place, by_name(names, cells)) for place, cells in rows)
    except GenError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise unreadable(source.name, error) from error
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise GenError(f"{source.name} is not a whole .xlsx file ({error}). Save it again as .xlsx or CSV.") from error


def _check_size(source: Source) -> None:
    with ZipFile(source.path) as archive:
        if sum(part.file_size for part in archive.infolist()) > LARGEST_UNSTREAMED:
            raise GenError(f"{source.name} unpacks to over {LARGEST_UNSTREAMED:,} bytes. Save it as CSV.")


def _open(source: Source, *, values: bool) -> Any:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # of styles and drawings
        return load_workbook(source.path, read_only=True, data_only=values)


def _fit(source: Source, values: Any, formulas: Any) -> Fit:
    return fit([cells for _, cells in islice(_rows(source, values, formulas), HEAD_ROWS)], source.expected)


def _rows(source: Source, values: Any, formulas: Any) -> Iterator[tuple[str, list[str]]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs state too few rows
    for number, pair in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        place = f"{source.name}, sheet {values.title!r}, row {number}"
        # pandas stores a text that starts with "=" as a formula with no value.
        cells = [
            _text(formula.value if cell.value is None and cell.data_type == "n" else cell.value)
            for cell, formula in zip(*pair, strict=True)
        ]
        if sum(map(len, cells)) > LONGEST_ROW:
            raise too_long(place)
        if not is_empty(cells):
            yield place, cells


def _text(value: Any) -> str:
    """
    >>> [_text(value) for value in (None, 7.0, True, datetime(2020, 1, 5), "a_x000D_")]
    ['', '7', 'TRUE', '2020-01-05', 'a\\r']
    """
    from openpyxl.utils.escape import unescape

    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case float() if value.is_integer():
            return str(int(value))
        case datetime():
            return (value.date() if value.time() == time() else value).isoformat()
    return str(unescape(str(value)))
