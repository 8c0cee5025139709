"""Defines what every format takes and gives: a data file, and its records or bad rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gen.errors import BadRowError, GenError
from gen.utils.inputs import STANDARD_STREAM as STANDARD_STREAM
from gen.utils.inputs import bound_to_inputs

LONGEST_ROW = 2**24  # characters, after unpacking
LARGEST_UNSTREAMED = 2**30  # of a file that must be held whole


class Flags(NamedTuple):
    """Holds the options `--overwrite` and `--skip-bad-rows`."""

    overwrite: bool = False
    skip: bool = False


class DataFile(NamedTuple):
    """Holds a path, and the settings that a reader needs for it."""

    path: Path
    encoding: str = "utf-8"
    expected: Collection[str] = ()  # field names, by which a table's header is known
    is_format_given: bool = False
    config: Any = None  # of the job, for a layout that has settings
    text_field: str = "text"  # the name under which a line or a file of plain text is given
    class_names: Mapping[str, Sequence[str]] = {}  # by column, as Hugging Face's `datasets` stores them

    @property
    def name(self) -> str:
        return "stdin" if self.path == STANDARD_STREAM else str(self.path)


class Record(NamedTuple):
    """Holds the fields of one row, as the file has them."""

    place: str  # for messages, such as "train.jsonl, line 7"
    fields: Mapping[str, Any]


class BadRow(NamedTuple):
    """Holds a row that cannot be read, and the reason. Reading can continue after it."""

    message: str
    content: Any


Records = Iterator[Record | BadRow]


class Format(NamedTuple):
    """Holds a format's reader, and the ways to tell that a file has this format."""

    read: Callable[[DataFile], Records]
    endings: tuple[str, ...] = ()
    likely_endings: tuple[str, ...] = ()  # those that `data.format` overrules
    recognises: Callable[[DataFile], bool] | None = None  # detects a file whose ending does not decide
    names_its_fields: bool = False  # whether it gives the task's field names, so that `data.fields` need not apply


def ending(path: Path) -> str:
    """Return the suffix that names a file's format, in lower case and without `.gz`.

    >>> ending(Path("train.CoNLL.gz"))
    '.conll'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_stream(path: Path) -> bool:
    """Return whether the path is a pipe or a device, which can be read only once and not read back."""
    return path == STANDARD_STREAM or path.is_fifo() or path.is_char_device() or path == Path("/dev/stdout")


def too_long(place: str) -> GenError:
    """Return the error for a row that is over the size limit."""
    return GenError(f"{place}: a row may have up to {LONGEST_ROW:,} characters. Split or remove this one.")


def unreadable(name: str, error: OSError) -> GenError:
    """Return the error for a file that cannot be opened."""
    return GenError(f"cannot read {name}: {error.strerror or error}. Relative paths start at {Path.cwd()}.")


T = TypeVar("T")


class BadRows:
    """Handles bad rows: the first one stops the job. A subclass may set them aside instead."""

    def without(self, rows: Iterable[T | BadRow]) -> Iterator[T]:
        """Return the good rows of one file, which any thread may read. A file with only bad rows is an error."""
        return bound_to_inputs(self._good_rows(rows))

    def _good_rows(self, rows: Iterable[T | BadRow]) -> Iterator[T]:
        first_bad = None
        has_good = False
        for row in rows:
            if isinstance(row, BadRow):
                self.add(row)
                first_bad = first_bad or row
            else:
                has_good = True
                yield row
        if first_bad and not has_good:
            raise GenError(f"every row is bad. {first_bad.message}")

    def add(self, row: BadRow) -> None:
        """Handle one bad row."""
        raise BadRowError(row.message)
