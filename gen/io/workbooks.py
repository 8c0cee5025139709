"""Reads Excel workbooks. Cells become the strings that a CSV would hold."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import chain, islice
from typing import Any, NamedTuple
from xml.parsers.expat import ParserCreate
from zipfile import ZipFile

from gen.errors import GenError
from gen.io.headers import names_without_header
from gen.io.records import LARGEST_UNSTREAMED, LONGEST_ROW, BadRow, DataFile, Record, Records, too_long, unreadable
from gen.io.tables import HEAD_ROWS, Fit, by_name, column_names, fit, is_empty
from gen.io.workbook_cells import Cell
from gen.utils.console import say_once
from gen.utils.inputs import register_input

_ASKS_FOR_CALCULATION = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_ANNOTATION_PART = re.compile(r"xl/(comments|threadedComments|media/|drawings/[^/]*\.xml)")
_ERROR = "e"  # the type of a cell such as #N/A or #DIV/0!
# Excel escapes only these: what XML cannot hold, and the underscore of a text that looks like an escape.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)
_ESCAPED_UNDERSCORE = b"_x005F_"
_PADDING = re.compile(r"0[0 -]*0")


class _Row(NamedTuple):
    number: int
    cells: list[str]


def read_workbook(source: DataFile) -> Records:
    """Yield the records of the first sheet whose header has the most expected names."""
    with _reading(source):
        is_calculated = _inspect(source)
        with closing(_open(source)) as book:
            fits = {sheet.title: found for sheet in book.worksheets if (found := _fit(source, sheet)).width}
            if not fits:
                return
            title = max(fits, key=lambda title: (fits[title].named, book[title].sheet_state == "visible"))
            if others := [repr(other) for other in fits if other != title]:
                say_once(f"{source.name}: the sheet {title!r} is read, and not {', '.join(others)}.")
            yield from _records(source, book[title], fits[title].header, is_calculated)


def read_all_sheets(source: DataFile) -> Iterator[Records]:
    """Yield the records of each sheet that is not empty, as they were typed.

    A formula is its text, and merged cells are not filled. A header with no rows below it gives one empty record.
    """
    with _reading(source):
        _inspect(source)
        with closing(_open(source, formulas=True)) as book:
            for sheet in book.worksheets:
                if next(_rows(source, sheet), None):
                    yield _typed_records(source, sheet)


def has_annotations(source: DataFile) -> bool:
    """Return whether a workbook holds more than its tables: a comment, a drawing, a title or a coloured cell."""
    with _reading(source):
        _inspect(source)
        with ZipFile(source.path) as archive:
            if any(map(_ANNOTATION_PART.match, archive.namelist())):
                return True
        with closing(_open(source, formulas=True)) as book:
            return any(_fit(source, sheet).header or _has_filled_cell(sheet) for sheet in book.worksheets)


def _has_filled_cell(sheet: Any) -> bool:
    sheet.reset_dimensions()
    return any(cell.fill and cell.fill.fill_type for row in sheet.rows for cell in row)


def _typed_records(source: DataFile, sheet: Any) -> Records:
    with _reading(source):
        rows = islice(_rows(source, sheet), _fit(source, sheet).header, None)
        if header := next(rows, None):
            first = next(rows, _Row(header.number + 1, []))
            for number, cells in chain([first], rows):
                yield Record(f"{source.name}, sheet {sheet.title!r}, row {number}", by_name(header.cells, cells))


@contextmanager
def _reading(source: DataFile) -> Iterator[None]:
    """Register the workbook as an input, and turn any failure to read it into a message."""
    register_input(source.path)
    try:
        yield
    except GenError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise unreadable(source.name, error) from error
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise GenError(f"{source.name} is not a whole .xlsx file ({error}). Save it again as .xlsx or CSV.") from error


def _records(source: DataFile, sheet: Any, titles: int, is_calculated: bool) -> Records:
    markup = _Markup(sheet, is_calculated)
    place = f"{source.name}, sheet {sheet.title!r}, row"
    head = list(islice(_rows(source, sheet), max(HEAD_ROWS, titles + 1)))
    width = max(len(row.cells) for row in head)
    header = _Row(0, [])
    if not (
        names := names_without_header(source, [row.cells + [""] * (width - len(row.cells)) for row in head[titles:]])
    ):
        header = head[titles]
        names = column_names(f"{place} {header.number}", header.cells, source.expected, titles)
    merged: dict[int, tuple[int, str]] = {}  # by column: the last row of its merged cell, and the value
    for number, cells in islice(_all_rows(source, sheet), header.number, None):
        for column, last in markup.merged.get(number, []):
            merged[column] = (last, cells[column] if column < len(cells) else "")
        fields = by_name(names, cells)
        if cell := markup.uncalculated.get(number):
            yield BadRow(
                f"{place} {number}: cell {cell} is a formula with no stored value. Open the workbook in a spreadsheet "
                "and save it, or write the cell as text.",
                fields,
            )
        elif not is_empty(cells):
            spanning = {column: value for column, (last, value) in merged.items() if number <= last}
            cells += [""] * (max(spanning, default=0) + 1 - len(cells))
            filled = [spanning.get(column, text) for column, text in enumerate(cells)]
            yield Record(f"{place} {number}", by_name(names, filled))


class _Markup:
    """Finds what openpyxl's streaming reader leaves out: merged cells, and formulas with no value."""

    def __init__(self, sheet: Any, is_calculated: bool) -> None:
        self.merged = defaultdict[int, list[tuple[int, int]]](list)  # by first row: the column from 0, the last row
        self.uncalculated: dict[int, str] = {}  # by row: a cell's name
        self._is_calculated = is_calculated
        self._row = 0
        self._tag = ""
        self._cell: dict[str, str] = {}
        parser = ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._characters
        with sheet._get_source() as file:
            parser.ParseFile(file)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        from openpyxl.utils import range_boundaries

        self._tag = name.rpartition(" ")[2]
        if self._tag == "row":
            self._row = int(attributes.get("r", self._row + 1))
        elif self._tag == "c":
            self._cell = dict(attributes)
        elif self._tag in ("f", "v"):
            self._cell[self._tag] = ""
        elif self._tag == "mergeCell":
            column, first, _, last = range_boundaries(attributes["ref"])
            self.merged[first].append((column - 1, last))

    def _characters(self, text: str) -> None:
        if self._tag == "v":
            self._cell["v"] += text.strip()

    def _end(self, name: str) -> None:
        if name.rpartition(" ")[2] == "c" and "f" in self._cell:
            # A formula may give an empty text. A program that cannot calculate writes nothing or 0, and says so.
            value = self._cell.get("v")
            is_empty_text = value == "" and self._cell.get("t") == "str"
            if not (value or is_empty_text) or (value in ("", "0") and not self._is_calculated):
                self.uncalculated.setdefault(self._row, self._cell.get("r", ""))


def _inspect(source: DataFile) -> bool:
    """Refuse a workbook that is too large, and return whether its formulas have been calculated."""
    with ZipFile(source.path) as archive:
        if sum(part.file_size for part in archive.infolist()) > LARGEST_UNSTREAMED:
            raise GenError(f"{source.name} unpacks to over {LARGEST_UNSTREAMED:,} bytes. Save it as CSV.")
        books = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
        return not any(map(_ASKS_FOR_CALCULATION.search, books))


def _open(source: DataFile, *, formulas: bool = False) -> Any:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # of styles and drawings
        book = load_workbook(source.path, read_only=True, data_only=not formulas)
    if strings := _escaped_strings(source):
        for sheet in book.worksheets:
            sheet._shared_strings = strings
    return book


def _escaped_strings(source: DataFile) -> list[str]:
    """Return a workbook's shared strings as they are stored, if openpyxl would take an escape out of any."""
    from openpyxl.cell.text import Text
    from openpyxl.xml.functions import fromstring

    with ZipFile(source.path) as archive:
        stored = next((archive.read(name) for name in archive.namelist() if name.endswith("sharedStrings.xml")), b"")
    if _ESCAPED_UNDERSCORE not in stored:
        return []
    return [Text.from_tree(node).content for node in fromstring(stored) if node.tag.endswith("}si")]


def _fit(source: DataFile, sheet: Any) -> Fit:
    return fit([cells for _, cells in islice(_rows(source, sheet), HEAD_ROWS)], source.expected)


def _rows(source: DataFile, sheet: Any) -> Iterator[_Row]:
    return (row for row in _all_rows(source, sheet) if not is_empty(row.cells))


def _all_rows(source: DataFile, sheet: Any) -> Iterator[_Row]:
    sheet.reset_dimensions()  # some programs state too few rows
    for number, row in enumerate(sheet.rows, start=1):
        cells = [_cell(cell, sheet.title) for cell in row]
        if sum(map(len, cells)) > LONGEST_ROW:
            raise too_long(f"{source.name}, sheet {sheet.title!r}, row {number}")
        yield _Row(number, cells)


def _cell(cell: Any, sheet: str) -> str:
    if cell.value is None or cell.data_type == _ERROR:
        return ""
    return Cell.of(_text(cell.value, cell.number_format), sheet, cell.value, cell.number_format)


def _text(value: Any, number_format: str | None = None) -> str:
    """Return a cell's value as text.

    >>> [_text(value) for value in (None, 7.0, True, datetime(2020, 1, 5), "a_x000D_", "img_x1024_y768")]
    ['', '7', 'TRUE', '2020-01-05', 'a\\r', 'img_x1024_y768']
    """
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float() if value == int(value):
            return _padded(int(value), number_format or "")
        case datetime():
            return (value.date() if value.time() == time() else value).isoformat()
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), str(value))


def _padded(number: int, number_format: str) -> str:
    """Return a whole number with the leading zeros of its format, which is where Excel keeps those of a code.

    >>> _padded(501, "00000"), _padded(600001, r"[<=999]000;[<=9999]000\\-00;000\\-0000"), _padded(5, "0.00")
    ('00501', '060-0001', '5')
    """
    for section in number_format.replace("\\", "").replace('"', "").split(";"):
        limit = re.match(r"\[<=(\d+)]", section)
        if not limit or number <= int(limit[1]):
            pattern = section[limit.end() :] if limit else section
            if number < 0 or not _PADDING.fullmatch(pattern):
                break
            digits = list(str(number).zfill(pattern.count("0")))
            shown = [digits.pop() if sign == "0" else sign for sign in reversed(pattern)]
            return "".join(digits + shown[::-1])
    return str(number)
