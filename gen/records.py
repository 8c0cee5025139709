"""Files to records: the user's fields as they are, before any task looks at them."""

import gzip
import json
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple

from gen.errors import GenError

STANDARD_STREAM = Path("-")
JSONL_ENDINGS = (".jsonl", ".ndjson")


class Record(NamedTuple):
    place: str  # for messages, such as "train.jsonl, line 7"
    fields: Mapping[str, Any]


class Format(NamedTuple):
    read: Callable[[Path], Iterator[Record]]
    endings: tuple[str, ...]
    likely_endings: tuple[str, ...] = ()  # those that `data.format` overrules
    names_its_fields: bool = False  # as the task does, so `data.fields` is for other files


class Line(NamedTuple):
    place: str
    text: str


def read_records(path: Path, reshape: Callable[[Any], Any] = lambda value: value) -> Iterator[Record]:
    """One record per line of a JSONL file. `reshape` may turn a line's value into an object."""
    return (Record(place, _parse(text.strip(), place, reshape)) for place, text in read_lines(path) if text.strip())


def format_of(path: Path, formats: Mapping[str, Format], setting: str | None = None) -> Format:
    """The one that the file's ending names, or else that of the setting, or else the likeliest."""
    named = [name for name, format in formats.items() if ending(path) in format.endings]
    likely = [name for name, format in formats.items() if ending(path) in format.likely_endings]
    return formats[next(filter(None, [*named, setting, *likely]), "jsonl")]


def ending(path: Path) -> str:
    """
    >>> ending(Path("train.CoNLL.gz"))
    '.conll'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_lines(path: Path) -> Iterator[Line]:
    """The lines of a file, which may be gzipped; `-` is stdin. They are stripped."""
    return (Line(place, text.strip(" \t\r\n")) for place, text in read_whole_lines(path))


def read_whole_lines(path: Path) -> Iterator[Line]:
    """With their spaces and line breaks."""
    name = "stdin" if path == STANDARD_STREAM else str(path)
    try:
        with _open(path) as file:
            # Lines are split as bytes: text splitting would also break at U+2028 and U+0085.
            lines = (line for chunk in file for line in chunk.replace(b"\r\r\n", b"\r\n").splitlines(keepends=True))
            for number, line in enumerate(lines, start=1):
                place = f"{name}, line {number}"
                yield Line(place, _decode(line, place))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GenError(f"{name} is not a whole gzip file ({error}). Copy or compress it again.") from error
    except OSError as error:
        raise GenError(f"cannot read {name}: {error.strerror}. Relative paths start at {Path.cwd()}.") from error


def as_records(rows: Iterable[Mapping[str, Any]]) -> Iterator[Record]:
    """Rows that were given from Python."""
    for position, fields in enumerate(rows):
        if not isinstance(fields, Mapping):
            raise GenError(f'rows[{position}] is a {type(fields).__name__}. Give a list like [{{"source": "..."}}].')
        yield Record(f"rows[{position}]", fields)


def _open(path: Path) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    if path == STANDARD_STREAM:
        return nullcontext(sys.stdin.buffer)
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _decode(line: bytes, place: str) -> str:
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise GenError(f"{place}: not UTF-8 text. Save the file as UTF-8; a gzipped one must end in .gz.") from error


def _parse(text: str, place: str, reshape: Callable[[Any], Any]) -> dict[str, Any]:
    remedy = 'Each line must hold one JSON object, such as {"source": "..."}.'
    try:
        fields = reshape(json.loads(text))
    except json.JSONDecodeError as error:
        raise GenError(f"{place}, column {error.colno}: not valid JSON ({error.msg}). {remedy}") from error
    except (RecursionError, ValueError) as error:
        raise GenError(f"{place}: cannot read this JSON ({error}). Mend or remove the line.") from error
    if not isinstance(fields, dict):
        raise GenError(f"{place}: not a JSON object. {remedy}")
    return fields
