"""Reads tables that have no header: detects them, and takes their column names from `data.columns`."""

from collections.abc import Sequence
from statistics import fmean

import regex

from gen.errors import AmbiguousFileError, GenError
from gen.io.records import DataFile
from gen.io.tables import fit, is_written_by_gen
from gen.utils.console import say_once

Head = Sequence[Sequence[str]]  # the first rows of a table

_NUMBER_OR_DATE = regex.compile(r"[-+]?\d[\d.,:/ T-]*")
_VALUE = regex.compile(r"\d+[-/.]\d+[-/.]\d+|\d{7,}|\d{2,}[- ]\d{4,}|\S+@\S+\.\w+")  # a date, a phone or an email
_SENTENCE = regex.compile(r"(?:\S+\s+){2}.*[.!?]|(?:\S+\s+){4}.+|.{4,}[。！？]|\P{Latin}{16,}", regex.DOTALL)
_ONE_WORD = regex.compile(r"[\w-]{1,30}", regex.ASCII)
_ROWS_PER_LABEL = 4
_MUCH_LONGER = 2  # times


class NoHeaderError(AmbiguousFileError):
    """Tells that a table's first row is data, and `data.columns` is not set.

    Attributes:
        names: likely names for its columns.
    """

    def __init__(self, source: DataFile, names: list[str]) -> None:
        super().__init__(
            f"{source.name} seems to have no header, because its first row looks like the others. Name its columns, "
            f"as in 'data.columns=[{', '.join(names)}]'. If that row is the header, add 'data.columns=[]'."
        )
        self.names = names


def names_without_header(source: DataFile, head: Head) -> list[str]:
    """Return the column names of a table that has no header, or an empty list if it has one.

    With `data.columns`, a table still has a header if its first row holds a name that is looked for. So a run that
    was trained without a header reads files with one too.

    Raises:
        NoHeaderError: if the first row looks like data, and `data.columns` is not set.
    """
    names: list[str] | None = source.config.data.columns if source.config else []
    if names == [] or not head:
        return []
    if names is None:
        # With no name to look for, any header would do, so the first row needs a value that no header has.
        is_suspect = not fit(head, source.expected).named if source.expected else any(map(_VALUE.fullmatch, head[0]))
        if is_suspect and _starts_with_data(head):
            raise NoHeaderError(source, likely_names(head))
        return []
    if fit(head[:1], [*names, *source.expected]).named or is_written_by_gen(head[0], has_mark=False):
        say_once(f"{source.name} has a header, so data.columns is not used for it.")
        return []
    if len(set(names)) < len(names):
        raise GenError("data.columns has a name twice. Give each column its own name.")
    return list(names)


def likely_names(head: Head) -> list[str]:
    """Return names for the columns of a table that has no header.

    >>> likely_names([["3", "A title", "A text"], ["4", "Its title", "Its text"]])
    ['label', 'text1', 'text2']
    """
    columns = _columns(head)
    names = [f"column{number}" for number in range(1, len(columns) + 1)]
    lengths = [fmean(map(len, cells)) for cells in columns]
    label = min(range(len(columns)), key=lambda index: (len(set(columns[index])), lengths[index]))
    repeats = len(set(columns[label])) <= len(head) / 2
    is_short = _MUCH_LONGER * lengths[label] < max(lengths) and all(map(_ONE_WORD.fullmatch, columns[label]))
    has_label = len(columns) > 1 and (repeats or is_short)
    texts = [index for index, cells in enumerate(columns) if not all(map(_NUMBER_OR_DATE.fullmatch, cells))]
    if has_label:
        names[label] = "label"
        texts = [index for index in texts if index != label]
    if len(texts) == 2 and not has_label:
        text_names = ["source", "target"]
    else:
        text_names = ["text"] if len(texts) == 1 else [f"text{number}" for number in range(1, len(texts) + 1)]
    for index, name in zip(texts, text_names, strict=True):
        names[index] = name
    return names


def _starts_with_data(head: Head) -> bool:
    """Return whether a table's first row looks like the rows below it.

    >>> _starts_with_data([["repair", "Who can fix it?"], ["billing", "Why is it so much?"]])
    True
    >>> _starts_with_data([["Stars", "What do you think of it?"], ["4", "It is quite good."]])
    False
    """
    first = [cell.strip() for cell in head[0]]
    body = [row for row in head[1:] if row != head[0] and len(row) == len(first)]  # joined files repeat their header
    if not body or first == list(map(str, range(len(first)))):  # pandas numbers the columns of a frame with no names
        return False
    columns = list(zip(first, _columns(body), strict=True))
    # A label that no other row has may be a rare one. That is likelier than a header if the row's text is a usual one.
    has_usual_text = any(_is_usual_text(cell, below) for cell, below in columns)
    is_like_data = False
    for cell, below in columns:
        is_number = bool(_NUMBER_OR_DATE.fullmatch(cell))
        has_numbers = any(below) and all(map(_NUMBER_OR_DATE.fullmatch, filter(None, below)))
        is_new_label = len(set(below)) <= len(below) / _ROWS_PER_LABEL and cell not in below
        if cell and not is_number and (has_numbers or (is_new_label and not has_usual_text)):
            return False
        is_like_data |= bool(cell) and (
            cell in below or (is_number and has_numbers) or bool(_SENTENCE.fullmatch(cell) or _VALUE.fullmatch(cell))
        )
    return is_like_data


def _is_usual_text(cell: str, below: Sequence[str]) -> bool:
    """Return whether a cell is a sentence like those below it. A form's header is a question, above answers."""
    is_form = cell.endswith(("?", "？")) and not any(other.endswith(("?", "？")) for other in below)
    return bool(_SENTENCE.fullmatch(cell)) and not is_form


def _columns(head: Head) -> list[list[str]]:
    """Return the cells of each column, in the rows that are as wide as the first."""
    rows = (row for row in head if len(row) == len(head[0]))
    return [[cell.strip() for cell in cells] for cells in zip(*rows, strict=True)]
