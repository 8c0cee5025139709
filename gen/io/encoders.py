"""Encodes rows as JSONL or as a table for a spreadsheet, according to the file's ending."""

import csv
import gzip
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from itertools import count
from pathlib import Path
from typing import Any

from gen.errors import GenError
from gen.io.csv_files import SEPARATORS
from gen.io.records import ending
from gen.io.tables import BYTE_ORDER_MARK, guarded
from gen.io.values import as_json, as_text
from gen.io.workbook_writer import LONGEST_CELL
from gen.utils.console import say_once

Rows = Sequence[Mapping[str, Any]]


class RowEncoder:
    """Encodes the rows of one output. With no `columns`, a table gets those of its first rows."""

    def __init__(self, path: Path, columns: Sequence[str] = (), *, is_started: bool = False) -> None:
        self._path = path
        self.columns = list(columns)
        self._is_started = is_started
        self._later: list[str] = []

    def encode(self, rows: Rows) -> bytes:
        """Return the bytes of rows that follow those encoded before."""
        data = self._table(rows) if ending(self._path) in SEPARATORS else json_lines(rows)
        # gzip reads members that follow each other as one file.
        return gzip.compress(data, compresslevel=6, mtime=0) if self._path.suffix.lower() == ".gz" else data

    def add_column(self, name: str) -> None:
        """Add a column that only later rows may have, if the header is still to come."""
        self._later.append(name)

    def _table(self, rows: Rows) -> bytes:
        names = dict.fromkeys(name for row in rows for name in row)
        if not self._is_started and (self.columns or names):
            self.columns = list(dict.fromkeys([*self.columns, *names, *self._later]))
        if late := [name for name in names if name not in self.columns]:
            raise GenError(f"{self._path} has no column for {late[0]!r}, which the first rows lack. Write .jsonl.")
        text = StringIO()
        writer = csv.writer(text, delimiter=SEPARATORS[ending(self._path)])
        if self.columns and not self._is_started:
            text.write(BYTE_ORDER_MARK)
            writer.writerow(map(_cell, self.columns))
            self._is_started = True
        cells = [[_cell(row.get(name)) for name in self.columns] for row in rows]
        if any(len(cell) > LONGEST_CELL for row in cells for cell in row):
            say_once(f"{self._path} has cells of over {LONGEST_CELL:,} characters, which Excel cannot show.")
        writer.writerows(cells)
        return _utf8(text.getvalue())


def with_added(fields: Mapping[str, Any], added: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row with the fields that a command adds. An input field of the same name is kept, as `input_NAME`.

    >>> with_added({"name": "Acme", "link": "acme.example"}, {"link": None})
    {'name': 'Acme', 'input_link': 'acme.example', 'link': None}
    """
    taken = {*fields, *added}
    renamed = {}
    for name in fields.keys() & added.keys():
        renamed[name] = next(other for times in count(1) if (other := "input_" * times + name) not in taken)
        say_once(f"The input has a field {name} too. The output keeps it as {renamed[name]}.")
    return {renamed.get(name, name): value for name, value in fields.items()} | dict(added)


def json_lines(rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Encode rows as JSONL."""
    return _utf8("".join(as_json(row) + "\n" for row in rows))


def _cell(value: Any) -> str:
    """Return a value as a cell that no spreadsheet runs as a formula.

    >>> [_cell(value) for value in ("=1+1", "-5", None, {"match": True})]
    ["'=1+1", '-5', '', '{"match": true}']
    """
    return guarded(as_text(value))


def _utf8(text: str) -> bytes:
    # A bad row may hold bytes of another encoding, or half of a surrogate pair.
    return text.encode("utf-8", errors="backslashreplace")
