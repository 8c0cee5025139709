"""Rows as bytes: JSONL, or a table for a spreadsheet, by the file's ending."""

import csv
import gzip
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from gen.console import say_once
from gen.errors import GenError
from gen.reading.records import ending

Rows = Sequence[Mapping[str, Any]]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# An apostrophe before any of these makes a spreadsheet show it as text. Japanese Excel also takes the wide signs.
_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_LONGEST_EXCEL_CELL = 32767


class Layout:
    """With no `columns`, a table gets those of its first rows."""

    def __init__(self, path: Path, columns: Sequence[str] = (), *, is_started: bool = False) -> None:
        self._path, self.columns, self._is_started = path, list(columns), is_started

    def encode(self, rows: Rows) -> bytes:
        """What follows the rows that were encoded before."""
        data = self._table(rows) if ending(self._path) in _SEPARATORS else json_lines(rows)
        # gzip reads members that follow each other as one file.
        return gzip.compress(data, compresslevel=6, mtime=0) if self._path.suffix.lower() == ".gz" else data

    def _table(self, rows: Rows) -> bytes:
        names = dict.fromkeys(name for row in rows for name in row)
        self.columns = self.columns or list(names)
        if late := [name for name in names if name not in self.columns]:
            raise GenError(f"{self._path} has no column for {late[0]!r}, which the first rows lack. Write .jsonl.")
        text = StringIO()
        writer = csv.writer(text, delimiter=_SEPARATORS[ending(self._path)])
        if self.columns and not self._is_started:
            text.write("\ufeff")  # without it, Excel takes the file to be in the system's encoding
            writer.writerow(map(_cell, self.columns))
            self._is_started = True
        cells = [[_cell(row.get(name)) for name in self.columns] for row in rows]
        if any(len(cell) > _LONGEST_EXCEL_CELL for row in cells for cell in row):
            say_once(f"{self._path} has cells of over {_LONGEST_EXCEL_CELL:,} characters, which Excel cannot show.")
        writer.writerows(cells)
        return _utf8(text.getvalue())


def json_lines(rows: Iterable[Mapping[str, Any]]) -> bytes:
    return _utf8("".join(json.dumps(row, ensure_ascii=False, default=_jsonable) + "\n" for row in rows))


def unguarded(path: Path, fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """A row that we wrote, without the apostrophes that keep its cells from being formulas."""
    if ending(path) not in _SEPARATORS:
        return fields
    return {name: cell.removeprefix("'") if _FORMULA.match(cell) else cell for name, cell in fields.items()}


def _cell(value: Any) -> str:
    """
    >>> [_cell(value) for value in ("=1+1", "-5", None, {"match": True})]
    ["'=1+1", '-5', '', '{"match": true}']
    """
    if not isinstance(value, str | int | float | list | dict | None):
        value = _jsonable(value)
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False, default=_jsonable)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else str(value)


def _jsonable(value: Any) -> Any:
    """Our own predictions, and Parquet's dates, decimals and bytes."""
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


def _utf8(text: str) -> bytes:
    # Half of a surrogate pair in a field that is passed through goes back to being a JSON escape.
    return text.encode("utf-8", errors="backslashreplace")
