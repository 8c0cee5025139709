"""Reads CSV and TSV. Every cell stays a string."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from gen.errors import GenError
from gen.io.headers import names_without_header
from gen.io.lines import Line, read_lines, record_of
from gen.io.records import LONGEST_ROW, DataFile, Records, ending, too_long
from gen.io.tables import (
    BYTE_ORDER_MARK,
    HEAD_ROWS,
    QUOTING,
    by_name,
    column_names,
    fit,
    is_empty,
    is_written_by_gen,
    unguarded,
)
from gen.utils.console import counted, say_once

SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_ANY_SEPARATOR = ",\t;|"
_HEAD_LINES = 200


class _Row(NamedTuple):
    lines: list[Line]
    cells: list[str]
    fault: str = ""


def read_csv(source: DataFile, separators: str = _ANY_SEPARATOR, quoted: bool = True) -> Records:
    """Yield the records of a table. Its separator, its titles and its header are detected from the first rows."""
    lines = read_lines(source, verbatim=True)
    if not (start := list(islice(lines, _HEAD_LINES))):
        return
    has_mark = start[0].text.startswith(BYTE_ORDER_MARK)
    start[0] = start[0]._replace(text=start[0].text.removeprefix(BYTE_ORDER_MARK))
    own = _own_separator(source.path)
    if has_mark and is_written_by_gen(_header(start[0], own), has_mark):
        separator = own
        quoted = True
        titles = 0
    else:
        separator, titles = _dialect(start, separators, quoted, source)
    rows = _rows(chain(start, lines), separator, quoted)
    first_rows = [row.cells for row in _rows(start, separator, quoted)]
    if names := names_without_header(source, list(filter(None, first_rows[titles:]))):
        # A row of full width above the others may be data with empty cells, so only narrower ones are titles.
        for title in islice(rows, len(list(takewhile(lambda cells: len(cells) < len(names), first_rows[:titles])))):
            say_once(f"{title.lines[0].place} is read as a title.")
        head = []
        is_ours = False
        restore: Callable[[str], str] = str
    elif head := list(islice(rows, titles + 1)):
        for line in chain.from_iterable(row.lines for row in head):
            line.checked()
        header = _cells(head[-1])
        is_ours = is_written_by_gen(header, has_mark)
        restore = unguarded if is_ours else str
        names = column_names(head[-1].lines[0].place, list(map(restore, header)), source.expected, titles)
    else:
        return
    first_line = head[-1].lines[0] if head else start[0]
    may_be_plain = separator == "\t" and not (is_ours or source.is_format_given or '"' in first_line.text)
    named_by = "the header" if head else "data.columns"
    for row in rows:
        if may_be_plain and len(names) > 1:
            _check_not_plain(row, len(names))
        yield record_of(row.lines, _fields, names, row._replace(cells=list(map(restore, row.cells))), named_by)


def is_own_table(path: Path) -> bool:
    """Return whether `gen` wrote this file as a table. It is then read as one, whatever the task's formats are."""
    if ending(path) not in SEPARATORS or not path.is_file():
        return False
    with suppress(GenError, StopIteration):
        first = next(read_lines(DataFile(path), verbatim=True))
        has_mark = first.text.startswith(BYTE_ORDER_MARK)
        return has_mark and is_written_by_gen(_header(first._replace(text=first.text[1:]), _own_separator(path)), True)
    return False


def _own_separator(path: Path) -> str:
    """Return the separator that a file's ending suggests."""
    return SEPARATORS.get(ending(path), "\t" if ending(path) == ".txt" else ",")


def _header(line: Line, separator: str) -> list[str]:
    return next((row.cells for row in _rows([line], separator, quoted=True)), [])


def _dialect(start: Sequence[Line], separators: str, quoted: bool, source: DataFile) -> tuple[str, int]:
    """Return the separator, and the number of rows above the header."""
    heads = {sign: [row.cells for row in islice(_rows(start, sign, quoted), HEAD_ROWS)] for sign in separators}
    fits = {sign: fit(head, source.expected) for sign, head in heads.items()}
    own = _own_separator(source.path) if len(separators) > 1 else separators
    # Under the header of a single column, values with a comma or a semicolon would pass for a table under a title.
    believed = [sign for sign in separators if fits[sign].named or sign == own or _splits(heads[sign])]
    # Without a header, texts that all have two commas would otherwise beat the one tab of a `.tsv`.
    is_tab = {separator: separator == own == "\t" for separator in believed}
    separator = max(believed, key=lambda other: (*fits[other][:3], is_tab[other], fits[other].width))
    found = fits[separator]
    head = heads[separator]
    if found.header and not (found.named or _splits(head)) and any(cell.startswith(" ") for cell in head[found.header]):
        raise GenError(
            f"{source.name}: {head[0][0]!r} may be a title, or the header of one column whose values hold "
            f"{separator!r}. Remove the title, or put such values in quotes."
        )
    return separator, found.header


def _splits(head: Sequence[Sequence[str]]) -> bool:
    return bool(head) and len(head[0]) > 1


def _check_not_plain(row: _Row, width: int) -> None:
    """Refuse a quoted cell that spans lines which are whole rows too. The file may then use no quoting."""
    if len(row.lines) > 1 and all(line.text.count("\t") == width - 1 for line in row.lines):
        raise GenError(
            f"{row.lines[0].place}: a quote joins {len(row.lines)} lines, each of which is also a whole row. If this "
            "file quotes no cell, set data.format=plain-tsv, and otherwise data.format=tsv."
        )


def _rows(lines: Iterable[Line], separator: str, quoted: bool) -> Iterator[_Row]:
    """Yield the rows that are not empty. After a stray quote, reading continues at the next line."""
    ahead = iter(lines)
    again = deque[Line]()
    taken = list[Line]()

    def texts() -> Iterator[str]:
        size = 0
        while line := (again.popleft() if again else next(ahead, None)):
            if (size := len(line.text) + (size if taken else 0)) > LONGEST_ROW:
                raise GenError(f"{too_long(taken[0].place)} Or close the quote that it opens.")
            taken.append(line)
            yield line.text

    csv.field_size_limit(LONGEST_ROW)
    while True:
        try:
            quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
            for cells in csv.reader(texts(), delimiter=separator, quoting=quoting, strict=True):
                if not is_empty(cells):
                    yield _Row(taken.copy(), cells)
                taken.clear()
            return
        except csv.Error as error:
            other_way = " If this file quotes no cell, set data.format=plain-tsv." if separator == "\t" else ""
            yield _Row(taken[:1], [], f"not valid CSV ({error}). {QUOTING}{other_way}")
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _cells(row: _Row) -> list[str]:
    if row.fault:
        raise GenError(f"{row.lines[0].place}: {row.fault}")
    return row.cells


def _fields(names: Sequence[str], row: _Row, named_by: str) -> dict[str, str]:
    cells = _cells(row)
    if any(names[len(cells) :]) or any(cells[len(names) :]):
        raise GenError(
            f"{row.lines[0].place}: {counted(len(cells), 'cell[|s]')}, but {named_by} has {len(names)}. {QUOTING}"
        )
    return by_name(names, cells)
