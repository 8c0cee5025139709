"""Describes a sample of the rows of a file, so that a task can tell whether the file is of its kind."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import regex

from gen.config.field_templates import columns_of, template_of
from gen.io.entries import as_entry, entry_text, is_row_id
from gen.io.tables import normalised_name
from templates.ner.verbalizer import spelled

_NOT_TEXT = regex.compile(r"(?i:(^|[\W_])(id|uuid|url|date|time|index|file|filename|path))$|\p{Ll}I[Dd]$")
_MIN_FRACTION = 0.9  # of the rows, for a property to count as true of a column
# Words in the name of a column that is a part of the input.
_INPUT_WORDS = regex.compile(
    r"\b(instruction|input|prefix|prompt|system|context|passage|question|query|指示|入力|文脈|質問)s?\b"
)
_CHOICE_WORDS = regex.compile(r"\b(choice|option|ending|sol|選択肢) ?(\d+|[a-e])\b|^[a-e]$")
_SENTENCE = regex.compile(r"(\S+\s+){4}\S|\P{ASCII}{12}")  # five words, or 12 Japanese characters
_SENTENCE_START = 200  # characters, in which to look for that


def name_words(name: str) -> str:
    """Return a column's name as plain words in lower case.

    >>> name_words("candidateAnswer_２")
    'candidate answer 2'
    """
    return spelled(unicodedata.normalize("NFKC", name)).casefold()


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
    templates: Mapping[str, str] = {}  # of the fields that are built from several columns
    filled: Sequence[str] = ()  # gold columns that `sections` names
    prefers_encoder: bool = False  # whether the default model should be an encoder, and not one that writes
    gives_way_to: str | None = None  # a field. If another task's guess has it, that task is chosen instead

    def input_columns(self, field: str) -> list[str]:
        """Return the columns from which a field is read."""
        return columns_of(self.templates[field]) if field in self.templates else [self.fields[field]]

    def used_columns(self) -> set[str]:
        """Return all columns that the config reads."""
        return {*self.filled, *(column for field in self.fields for column in self.input_columns(field))}


class Columns:
    """Answers questions about the columns of a sample of rows.

    Args:
        rows: the sample, in the order of the file.
        is_task_given: whether the user has named the task, which then need not leave a file to other tasks.
    """

    def __init__(self, rows: Sequence[Mapping[str, Any]], *, is_task_given: bool = False) -> None:
        self.rows = rows
        self.is_task_given = is_task_given
        self.names = list(dict.fromkeys(name for row in rows for name in row))

    def named(self, *wanted: str) -> str | None:
        """Return the column with the first of the wanted names that exists, ignoring case, width and spacing."""
        by_key = {normalised_name(name): name for name in reversed(self.names)}
        return next((by_key[key] for key in wanted if key in by_key), None)

    def with_word(self, *wanted: str, among: Sequence[str] | None = None) -> str | None:
        """Return the first text column whose name has one of the words, as `source_text` and `targetText` do."""
        words = {name: regex.findall(r"\w+", name_words(name)) for name in (self.texts() if among is None else among)}
        return next((name for word in wanted for name in words if word in words[name]), None)

    def mostly(self, name: str, holds: Callable[[Any], object]) -> bool:
        """Return whether a condition holds for nearly all values of a column. A few rows may be bad."""
        return sum(name in row and bool(holds(row[name])) for row in self.rows) >= _MIN_FRACTION * len(self.rows)

    def has_few_values(self, name: str) -> bool:
        """Return whether a column has several distinct values, which mostly repeat."""
        return 1 < len(self.counts(name)) <= len(self.rows) / 2

    def has_sentences(self, name: str) -> bool:
        """Return whether most of a column's filled cells are too long for a label or an id."""
        cells = [text for row in self.rows if (text := self._text(row, name).strip())]
        return 2 * sum(bool(_SENTENCE.search(cell, endpos=_SENTENCE_START)) for cell in cells) > len(cells)

    def absent_somewhere(self, names: Sequence[str]) -> list[str]:
        """Return those of the columns that some row lacks."""
        return [name for name in names if any(name not in row for row in self.rows)]

    def counts(self, name: str) -> Counter[str]:
        """Return how often each value of a column occurs."""
        return Counter(self._text(row, name) for row in self.rows)

    def lies_within(self, part: str, whole: str) -> bool:
        """Return whether nearly all filled cells of the column `part` are inside those of `whole`."""
        pairs = [(inner, self._text(row, whole)) for row in self.rows if (inner := self._text(row, part))]
        return bool(pairs) and sum(inner in outer for inner, outer in pairs) >= _MIN_FRACTION * len(pairs)

    def length(self, name: str) -> float:
        """Return the mean length of a column's values, in characters."""
        return fmean(len(self._text(row, name)) for row in self.rows)

    def texts(self, *but: str | None) -> list[str]:
        """Return the columns that hold words, longest first, except those in `but`."""
        names = [name for name in self.names if name not in but and not _NOT_TEXT.search(name)]
        worded = [name for name in names if self.mostly(name, _is_text) and regex.search(r"\p{L}", self.joined(name))]
        return sorted(worded, key=self.length, reverse=True)

    def choices(self) -> list[str]:
        """Return the columns that hold the options of a multiple-choice question, such as `choice0` and `choice1`."""
        names = [name for name in self.names if _CHOICE_WORDS.search(spelled(name))]
        return names if len(names) > 1 and len(self.texts(*names)) > 0 else []

    def with_all_inputs(self, guess: Guess, field: str) -> Guess:
        """Return the guess with a template for an input field, if the names of unused columns show more input."""
        unused = [name for name in self.names if name not in guess.used_columns() and self._is_plain(name)]
        choices = [name for name in self.choices() if name in unused or name in guess.input_columns(field)]
        more = [name for name in unused if _INPUT_WORDS.search(spelled(name)) and self.has_words(name)]
        if not (more or choices) or self.named("messages", "conversations"):
            return guess
        names = sorted({*guess.input_columns(field), *more, *choices}, key=self.names.index)
        template = template_of(names, named=bool(choices), optional=self.absent_somewhere(names))
        return guess._replace(templates={**guess.templates, field: template})

    def unused_texts(self, guess: Guess) -> list[str]:
        """Return the columns with words that the guess leaves out, unless the columns that it reads repeat them."""
        used = guess.used_columns()
        unused = [name for name in self.names if name not in used and self.has_words(name)]
        unused = [
            name for name in unused if self.has_sentences(name) or not (is_row_id(name) or _NOT_TEXT.search(name))
        ]
        inputs = [name for name in used if name in self.names]
        return [name for name in unused if not any(self._is_always_within(name, whole) for whole in inputs)]

    def has_words(self, name: str) -> bool:
        """Return whether any cell of a column is a text with a letter."""
        return any(isinstance(cell := row.get(name), str) and regex.search(r"\p{L}", cell) for row in self.rows)

    def joined(self, name: str) -> str:
        """Return all values of a column as one text."""
        return " ".join(self._text(row, name) for row in self.rows)

    def row_texts(self, *names: str) -> list[str]:
        """Return the text of these columns for each row."""
        return [" ".join(self._text(row, name) for name in names) for row in self.rows]

    def _is_plain(self, name: str) -> bool:
        """Return whether a template can take a column: it holds no list or record."""
        is_nameable = not {"{", "}"} & set(name)
        return is_nameable and not any(isinstance(row.get(name), list | dict) for row in self.rows)

    def _is_always_within(self, part: str, whole: str) -> bool:
        return all(self._text(row, part) in self._text(row, whole) for row in self.rows)

    def _text(self, row: Mapping[str, Any], name: str) -> str:
        return entry_text(as_entry(row.get(name)), names=False)


def _is_text(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(element, str) for element in value)
    return isinstance(value, str | dict)
