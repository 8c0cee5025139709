"""Reads text files, which may be gzipped or stdin. Each line carries its file name and number."""

import gzip
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from io import TextIOWrapper
from typing import Any, NamedTuple, TextIO

from gen.errors import GenError
from gen.io.records import LONGEST_ROW, STANDARD_STREAM, BadRow, DataFile, Record, too_long, unreadable
from gen.utils.inputs import register_input

_UNDECODED = re.compile("[\x00\udc80-\udcff]")  # what bytes of another encoding become
_UTF16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")
_FROM_EXCEL = "Add data.encoding=utf-16, and for Excel's Unicode Text (.txt) also data.format=tsv."


class Line(NamedTuple):
    """Holds a line with its place, and the reason if it could not be decoded."""

    place: str
    text: str  # with its line break
    fault: str = ""

    def checked(self) -> str:
        """Return the text, or raise an error if it could not be decoded."""
        if self.fault:
            raise GenError(f"{self.place}: {self.fault}")
        return self.text


def read_lines(source: DataFile, *, verbatim: bool = False) -> Iterator[Line]:
    """Yield the lines of a file, and refuse one that is over the limit of a row."""
    return whole(read_pieces(source, verbatim=verbatim))


def read_text(source: DataFile) -> str:
    """Return a whole file as it is, and refuse one that is over the limit of a row."""
    parts = []
    size = 0
    for line in read_lines(source, verbatim=True):
        if (size := size + len(line.text)) > LONGEST_ROW:
            raise too_long(source.name)
        parts.append(line.checked())
    return "".join(parts)


def whole(pieces: Iterable[Line]) -> Iterator[Line]:
    """Yield the pieces as whole lines, and refuse a line that is over the size limit."""
    for piece in pieces:
        if len(piece.text) > LONGEST_ROW:
            raise too_long(piece.place)
        yield piece


def _wrong_encoding(encoding: str) -> str:
    """Return the message, with its remedy, for bytes that are not in the expected encoding."""
    if encoding.lower().startswith("utf"):
        return (
            f"not {encoding.upper()} text. Name its encoding, such as data.encoding=cp932 for Shift_JIS from Excel, "
            "or data.encoding=cp1252 for Western European text. Or save it as UTF-8. A gzipped file must end in .gz."
        )
    example = f"'data.encoding={{train.csv: {encoding}}}'"
    return f"not {encoding.upper()} text. If only some files have that encoding, name them: {example}."


def read_pieces(source: DataFile, *, verbatim: bool = False) -> Iterator[Line]:
    """Yield the lines of a file. One that is over the limit comes in pieces. U+2028 and U+0085 do not end a line.

    Unless `verbatim`, a byte order mark is dropped from any line, and CR CR LF is read as one line break.
    """
    name = source.name
    number = 0
    before = "\n"  # the last character of the previous piece
    fault = _wrong_encoding(source.encoding)
    try:
        with _open(source) as file:
            for text in iter(partial(file.readline, LONGEST_ROW + 2), ""):
                if not number and text.startswith(_UTF16_MARKS):
                    raise GenError(f"{name}, line 1: not {source.encoding.upper()} text, but UTF-16. {_FROM_EXCEL}")
                is_doubled = before == "\r" and text == "\r\n"
                number += before in "\r\n" and not is_doubled
                before = text[-1]
                if verbatim or not is_doubled:
                    kept = text if verbatim else text.removeprefix("\ufeff")
                    yield Line(f"{name}, line {number}", kept, fault if _UNDECODED.search(text) else "")
    except UnicodeError as error:
        raise GenError(f"{name}: {fault}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GenError(f"{name} is not a whole gzip file ({error}). Copy or compress it again.") from error
    except OSError as error:
        raise unreadable(name, error) from error


def record_of(lines: Sequence[Line], parse: Callable[..., Mapping[str, Any]], *arguments: Any) -> Record | BadRow:
    """Return the record that `parse(*arguments)` makes of these lines, or a bad row with the reason."""
    try:
        for line in lines:
            line.checked()
        return Record(lines[0].place, parse(*arguments))
    except GenError as error:
        return BadRow(str(error), "".join(line.text for line in lines).rstrip("\r\n"))


@contextmanager
def _open(source: DataFile) -> Iterator[TextIO]:
    register_input(source.path)
    options: dict[str, Any] = {"encoding": source.encoding, "errors": "surrogateescape", "newline": ""}
    if source.path != STANDARD_STREAM:
        opener: Any = gzip.open if source.path.suffix.lower() == ".gz" else open
        with opener(source.path, "rt", **options) as file:
            yield file
        return
    # Bypass stdin's buffer. A thread that still waits for a line would hold its lock when Python exits.
    stdin = TextIOWrapper(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), **options)
    try:
        yield stdin
    finally:
        if not stdin.closed:
            stdin.detach()  # or it would close the real one
