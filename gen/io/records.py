"""What every format reads, and what it gives: the user's fields as they are, before any task looks at them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gen.errors import BadRowError, GenError
from gen.utils.inputs import STANDARD_STREAM as STANDARD_STREAM
from gen.utils.inputs import bound_to_inputs

LONGEST_ROW = 2**24  # characters, after unpacking
LARGEST_UNSTREAMED = 2**30  # of a file that must be held whole


class Flags(NamedTuple):
    """The options `--overwrite` and `--skip-bad-rows`."""

    overwrite: bool = False
    skip: bool = False


class DataFile(NamedTuple):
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
    place: str  # for messages, such as "train.jsonl, line 7"
    fields: Mapping[str, Any]


class BadRow(NamedTuple):
    """A fault after which reading can go on."""

    message: str
    content: Any


Records = Iterator[Record | BadRow]


class Format(NamedTuple):
    read: Callable[[DataFile], Records]
    endings: tuple[str, ...] = ()
    likely_endings: tuple[str, ...] = ()  # those that `data.format` overrules
    recognises: Callable[[DataFile], bool] | None = None  # a file that no ending marks, by those beside it
    names_its_fields: bool = False  # as the task does, so `data.fields` is for other files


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
    return GenError(f"{place}: a row may have up to {LONGEST_ROW:,} characters. Split or remove this one.")


def unreadable(name: str, error: OSError) -> GenError:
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
        raise BadRowError(row.message)
