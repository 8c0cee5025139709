"""What every format reads, and what it gives: the user's fields as they are, before any task looks at them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gen.errors import GenError

STANDARD_STREAM = Path("-")
LONGEST_ROW = 2**24  # characters, after unpacking
LARGEST_UNSTREAMED = 2**30  # of a file that must be held whole


class Source(NamedTuple):
    path: Path
    encoding: str = "utf-8"
    expected: Collection[str] = ()  # field names, by which a table's header is known
    is_format_given: bool = False

    @property
    def name(self) -> str:
        return "stdin" if self.path == STANDARD_STREAM else str(self.path)


class Record(NamedTuple):
    place: str  # for messages, such as "train.jsonl, line 7"
    fields: Mapping[str, Any]


class BadRow(NamedTuple):
    """A fault after which reading can go on."""

    message: str
    content: Any


Records = Iterator[Record | BadRow]


class Format(NamedTuple):
    read: Callable[[Source], Records]
    endings: tuple[str, ...] = ()
    likely_endings: tuple[str, ...] = ()  # those that `data.format` overrules
    names_its_fields: bool = False  # as the task does, so `data.fields` is for other files


def ending(path: Path) -> str:
    """
    >>> ending(Path("train.CoNLL.gz"))
    '.conll'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_stream(path: Path) -> bool:
    """It can be read only once, and what is written to it cannot be read back."""
    return path == STANDARD_STREAM or path.is_fifo() or path.is_char_device() or path == Path("/dev/stdout")


def too_long(place: str) -> GenError:
    return GenError(f"{place}: a row may have up to {LONGEST_ROW:,} characters. Split or remove this one.")


def unreadable(name: str, error: OSError) -> GenError:
    return GenError(f"cannot read {name}: {error.strerror or error}. Relative paths start at {Path.cwd()}.")
