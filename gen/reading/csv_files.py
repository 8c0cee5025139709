"""CSV and TSV. Every cell stays a string."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from gen.errors import GenError
from gen.reading.lines import Line, read_lines, record_of
from gen.reading.records import LONGEST_ROW, Records, Source, too_long
from gen.reading.tables import HEAD_ROWS, QUOTING, Fit, by_name, column_names, fit, is_empty

_SEPARATORS = ",\t;|"
_HEAD_LINES = 200


class _Row(NamedTuple):
    lines: list[Line]
    cells: list[str]
    fault: str = ""


def read_csv(source: Source, separators: str = _SEPARATORS, quoted: bool = True) -> Records:
    lines = read_lines(source)
    start = list(islice(lines, _HEAD_LINES))
    fits = {each: _fit(_rows(start, each, quoted), source) for each in separators}
    separator = max(fits, key=lambda each: fits[each][:-1])
    rows, titles = _rows(chain(start, lines), separator, quoted), fits[separator].header
    if not (head := list(islice(rows, titles + 1))):
        return
    for line in chain.from_iterable(row.lines for row in head):
        line.checked()
    names = column_names(head[-1].lines[0].place, _cells(head[-1]), source.expected, titles)
    yield from (record_of(row.lines, _fields, names, row) for row in rows)


def _fit(rows: Iterable[_Row], source: Source) -> Fit:
    return fit([row.cells for row in islice(rows, HEAD_ROWS)], source.expected)


def _rows(lines: Iterable[Line], separator: str, quoted: bool) -> Iterator[_Row]:
    """Those that are not empty. After a stray quote, reading goes on at the next line."""
    ahead, again, taken = iter(lines), deque[Line](), list[Line]()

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
            other_way = " If this file quotes no cell, set data.format=plain-tsv." * (separator == "\t")
            yield _Row(taken[:1], [], f"not valid CSV ({error}). {QUOTING}{other_way}")
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _cells(row: _Row) -> list[str]:
    if row.fault:
        raise GenError(f"{row.lines[0].place}: {row.fault}")
    return row.cells


def _fields(names: Sequence[str], row: _Row) -> dict[str, str]:
    cells = _cells(row)
    if any(names[len(cells) :]) or any(cells[len(names) :]):
        raise GenError(f"{row.lines[0].place}: {len(cells)} cells, but the header has {len(names)}. {QUOTING}")
    return by_name(names, cells)
