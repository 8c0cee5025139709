"""Describes the first rows of a file, so that a task can tell whether the file is of its kind."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import regex

from gen.io.entries import as_entry, entry_text
from templates.ner.verbalizer import spelled

_NOT_TEXT = regex.compile(r"(?i:(^|[\W_])(id|uuid|url|date|time|index))$|\p{Ll}I[Dd]$")
_MIN_FRACTION = 0.9  # of the rows, for a property to count as true of a column


class Guess(NamedTuple):
    """Holds a task's claim that a file's rows are of its kind. `gen init` turns it into a config.

    Example:
        >>> Guess({"name": "氏名", "reading": "よみ"}, "the rows have names and readings").fields["name"]
        '氏名'
    """

    fields: dict[str, str]  # the task's name to the file's
    reason: str
    sections: Mapping[str, str] = {}  # to add to the config, each as YAML
    writes: str | None = None  # a field that may be in another language than the input


class Columns:
    """Answers questions about the columns of a sample of rows."""

    def __init__(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self.rows = rows
        self.names = list(dict.fromkeys(name for row in rows for name in row))

    def named(self, *wanted: str) -> str | None:
        """Return the column with the first of the wanted names that exists, ignoring case."""
        return next((name for wanted_name in wanted for name in self.names if name.casefold() == wanted_name), None)

    def with_word(self, *wanted: str) -> str | None:
        """Return the first text column whose name has one of the words, as `source_text` and `targetText` do."""
        words = {name: spelled(name).casefold().split() for name in self.texts()}
        return next((name for word in wanted for name in words if word in words[name]), None)

    def mostly(self, name: str, holds: Callable[[Any], object]) -> bool:
        """Return whether a condition holds for nearly all values of a column. A few rows may be bad."""
        return sum(name in row and bool(holds(row[name])) for row in self.rows) >= _MIN_FRACTION * len(self.rows)

    def has_few_values(self, name: str) -> bool:
        """Return whether a column has several distinct values, which mostly repeat."""
        return 1 < len(self.counts(name)) <= len(self.rows) / 2

    def counts(self, name: str) -> Counter[str]:
        """Return how often each value of a column occurs."""
        return Counter(self._text(row, name) for row in self.rows)

    def lies_within(self, part: str, whole: str) -> bool:
        """Return whether the text of the column `part` is inside that of `whole` in nearly all rows."""
        pairs = [(self._text(row, part), self._text(row, whole)) for row in self.rows]
        return sum(inner in outer for inner, outer in pairs) >= _MIN_FRACTION * len(pairs)

    def length(self, name: str) -> float:
        """Return the mean length of a column's values, in characters."""
        return fmean(len(self._text(row, name)) for row in self.rows)

    def texts(self, *but: str | None) -> list[str]:
        """Return the columns that hold words, longest first, except those in `but`."""
        names = [name for name in self.names if name not in but and not _NOT_TEXT.search(name)]
        worded = [name for name in names if self.mostly(name, _is_text) and regex.search(r"\p{L}", self.joined(name))]
        return sorted(worded, key=self.length, reverse=True)

    def joined(self, name: str) -> str:
        """Return all values of a column as one text."""
        return " ".join(self._text(row, name) for row in self.rows)

    def row_texts(self, *names: str) -> list[str]:
        """Return the text of these columns for each row."""
        return [" ".join(self._text(row, name) for name in names) for row in self.rows]

    def _text(self, row: Mapping[str, Any], name: str) -> str:
        return entry_text(as_entry(row.get(name)), names=False)


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(element, str) for element in value)
    return isinstance(value, str | dict)
