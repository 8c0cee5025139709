"""Reads JSON files, which have an object on each line or one array of objects.

ijson is not used, because it refuses Python's NaN, respells numbers, turns half a surrogate pair into `?`, and does
not report line numbers.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count
from typing import Any

from gen.errors import GenError
from gen.io.lines import Line, read_pieces, record_of, whole
from gen.io.records import LONGEST_ROW, BadRow, DataFile, Record, Records
from gen.io.values import JSON, JSON_ERRORS, TOO_DEEP, fault_of

Reshape = Callable[[Any], Any]  # may turn a row's value into an object

_ARRAY = re.compile(r"\s*\[\s*([{\[\]]|$)")
_SPACE = re.compile(r"\s*")
_SHAPE = 'Give one JSON object on each line, such as {"source": "..."}, or one array of such objects.'


def read_json(source: DataFile, reshape: Reshape = lambda value: value) -> Records:
    """Yield the records of a file of JSON lines, or of one JSON array."""
    return json_records(source, read_pieces(source), reshape)


def json_records(source: DataFile, pieces: Iterator[Line], reshape: Reshape = lambda value: value) -> Records:
    """Yield the records of a JSON file that is already open. Its first line shows whether it is an array."""
    if not (first := next((piece for piece in pieces if piece.text.strip()), None)):
        return
    if _ARRAY.match(first.text):
        yield from _array_records(_Cursor(source.name, first, pieces), reshape)
    else:
        lines = whole(chain([first], pieces))
        yield from (record_of([line], _parse, line, reshape) for line in lines if line.text.strip())


def _parse(line: Line, reshape: Reshape) -> dict[str, Any]:
    try:
        value = JSON.decode(line.text.strip())
    except json.JSONDecodeError as error:
        raise GenError(f"{line.place}, column {error.colno}: not valid JSON ({error.msg}). {_SHAPE}") from error
    except RecursionError as error:
        raise GenError(f"{line.place}: {TOO_DEEP}") from error
    except JSON_ERRORS as error:
        raise GenError(f"{line.place}: cannot read this JSON ({error}). Mend or remove the line.") from error
    return _fields(line.place, value, reshape)


def _fields(place: str, value: Any, reshape: Reshape) -> dict[str, Any]:
    if fault := fault_of(value):
        raise GenError(f"{place}: {fault}")
    if not isinstance(fields := reshape(value), dict):
        raise GenError(f"{place}: not a JSON object. {_SHAPE}")
    return fields


class _Cursor:
    """Reads JSON values from a text of any size. It buffers at least the length of the longest allowed row."""

    def __init__(self, name: str, first: Line, rest: Iterable[Line]) -> None:
        self._name = name
        self._line = int(first.place.rpartition(" ")[2])
        self._pieces = chain([first], rest)
        self._text = ""
        self._at = 0

    @property
    def place(self) -> str:
        return f"{self._name}, line {self._line}"

    def takes(self, sign: str) -> bool:
        """Skip spaces, consume `sign` if it comes next, and return whether it did. An empty sign means the end."""
        while self._look_ahead()[self._at : self._at + 1].isspace():
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
        is_next = self._text[self._at : self._at + 1] == sign
        if is_next:
            self._at += len(sign)
        return is_next

    def value(self) -> Any:
        """Parse and consume the next value."""
        start = self._at
        try:
            value, end = JSON.raw_decode(self._text, start)
        except json.JSONDecodeError as error:
            self._move(error.pos)
            raise self.broken(error.msg) from error
        except JSON_ERRORS as error:
            raise self.broken("it is nested too deep, or has too long a number") from error
        if end - start > LONGEST_ROW:
            raise self.broken("this row is too long")
        self._move(end)
        return value

    def broken(self, reason: str) -> GenError:
        """Return the error for invalid JSON at the current line."""
        return GenError(f"{self.place}: not valid JSON ({reason}). {_SHAPE} Each may have {LONGEST_ROW:,} characters.")

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _look_ahead(self) -> str:
        if len(self._text) - self._at <= LONGEST_ROW and (piece := next(self._pieces, None)):
            texts = [self._text[self._at :], piece.checked()]
            size = sum(map(len, texts))
            while size < 1.25 * LONGEST_ROW and (piece := next(self._pieces, None)):
                texts.append(piece.checked())
                size += len(piece.text)
            self._text = "".join(texts)
            self._at = 0
        return self._text


def _array_records(cursor: _Cursor, reshape: Reshape) -> Records:
    cursor.takes("[")
    for number in count(1):
        if cursor.takes("]"):
            break
        if number > 1 and not cursor.takes(","):
            raise cursor.broken("expecting ',' or ']'")
        if cursor.takes("]"):
            break
        place = f"{cursor.place}, item {number}"
        value = cursor.value()
        try:
            yield Record(place, _fields(place, value, reshape))
        except GenError as error:
            yield BadRow(str(error), value)
    if not cursor.takes(""):
        raise cursor.broken("more follows the array")
