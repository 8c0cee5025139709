"""CSV files with a header. Every cell stays a string."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from gen.errors import GenError
from gen.records import JSONL_ENDINGS, Format, Record, read_records, read_whole_lines

_SEPARATORS = ",\t;"
_LONGEST_CELL = 2**24  # characters
_QUOTING = "A cell with a separator, a line break or a quote must stand in quotes, with its own quotes doubled."


def read_csv(path: Path) -> Iterator[Record]:
    rows = _rows(path)
    place, header = next(rows, ("", []))
    names = [name.strip() for name in header]
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise GenError(f"{place}: the header has {', '.join(map(repr, twice))} twice. Give each column its own name.")
    return (_record(place, names, cells) for place, cells in rows)


TABLE_FORMATS = {"jsonl": Format(read_records, JSONL_ENDINGS), "csv": Format(read_csv, (".csv",), (".tsv",))}


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Those that are not empty, each with the place of its first line."""
    lines, places = read_whole_lines(path), list[str]()
    if not (header := next((line for line in lines if line.text.strip(_SEPARATORS + " \r\n")), None)):
        return

    def texts() -> Iterator[str]:
        for place, text in chain([header], lines):
            places.append(place)
            yield text

    csv.field_size_limit(_LONGEST_CELL)
    try:
        for cells in csv.reader(texts(), delimiter=max(_SEPARATORS, key=header.text.count), strict=True):
            if any(map(str.strip, cells)):
                yield places[0], cells
            places.clear()
    except csv.Error as error:
        raise GenError(f"{places[0]}: not valid CSV ({error}). {_QUOTING}") from error


def _record(place: str, names: Sequence[str], cells: Sequence[str]) -> Record:
    if any(names[len(cells) :]) or any(cells[len(names) :]):
        raise GenError(f"{place}: {len(cells)} cells, but the header has {len(names)}. {_QUOTING}")
    columns = enumerate(zip_longest(names, cells), start=1)
    return Record(place, {name or f"column {number}": cell for number, (name, cell) in columns if name or cell})
