"""Keeps a command from replacing a file in which a user has labelled pairs.

Any value counts as a label, however it is spelled and in whichever column the user put it. Notes in a workbook
of pairs are kept too.
"""

import re
from collections.abc import Iterable
from enum import Enum, auto
from pathlib import Path

from gen.errors import GenError
from gen.io.formats import FORMATS, format_of
from gen.io.output import has_content
from gen.io.records import BadRow, DataFile, Record, ending
from gen.io.tables import ADDED_COLUMNS, normalised_name
from gen.io.workbooks import has_annotations, read_all_sheets
from gen.utils.console import captured
from gen.utils.inputs import without_recording

_PAIR_COLUMNS = ("label", "left", "right", "left_row", "right_row")
_SIDE_COLUMN = re.compile(r"(left|right)(_.*)?", re.DOTALL)
# Only the header and the blank cells matter here, so Latin-1 stands for Shift_JIS and any other legacy encoding.
_SPREADSHEET_ENCODINGS = ("latin-1", "utf-16")
_MOST_LEADING_BAD_ROWS = 1000  # so that a large file of another kind is not read to its end


class _Content(Enum):
    LABELS = auto()
    NOTES = auto()
    UNLABELLED_PAIRS = auto()
    OTHER = auto()
    UNREADABLE = auto()


def check_has_no_labels(path: Path, role: str, *, must_be_pairs: bool = False) -> None:
    """Refuse an output that would replace labelled pairs. `--overwrite` does not lift this refusal.

    Args:
        path: The output, which need not exist.
        role: The option that named it, for the message.
        must_be_pairs: Also refuse a file that cannot be read, or that holds anything but unlabelled pairs.

    Raises:
        GenError: The file must be kept.
    """
    if not has_content(path):
        return
    with without_recording(), captured():
        content = _content_of_file(path)
    remedy = "Name another file, or delete this one yourself."
    if content is _Content.LABELS:
        raise GenError(f"{role} {path} has labels in it, and is never replaced. {remedy}")
    if content is _Content.NOTES:
        notes = "your own sheet, title, comments, drawings or colours"
        raise GenError(f"{role} {path} has pairs with {notes}, and is never replaced. {remedy}")
    if must_be_pairs and content is not _Content.UNLABELLED_PAIRS:
        problem = "cannot be read" if content is _Content.UNREADABLE else "holds more than unlabelled pairs"
        raise GenError(f"{role} {path} {problem}, so it may have labels in it, and is never replaced. {remedy}")


def _content_of_file(path: Path) -> _Content:
    source = DataFile(path, expected=_PAIR_COLUMNS)
    try:
        if ending(path) in FORMATS["xlsx"].endings:
            return _content_of_workbook(source)
        content = _content_of_table(format_of(source).read(source))
    except GenError:
        content = _Content.UNREADABLE
    if content is _Content.UNREADABLE and any(_has_labels_as_csv(source, name) for name in _SPREADSHEET_ENCODINGS):
        return _Content.LABELS
    return content


def _has_labels_as_csv(source: DataFile, encoding: str) -> bool:
    try:
        return _content_of_table(FORMATS["csv"].read(source._replace(encoding=encoding))) is _Content.LABELS
    except GenError:
        return False


def _content_of_workbook(source: DataFile) -> _Content:
    contents = set(map(_content_of_table, read_all_sheets(source)))
    if _Content.LABELS in contents:
        return _Content.LABELS
    if not contents:
        return _Content.OTHER if has_annotations(source) else _Content.UNLABELLED_PAIRS
    if _Content.UNLABELLED_PAIRS not in contents:
        return _Content.OTHER
    return _Content.NOTES if _Content.OTHER in contents or has_annotations(source) else _Content.UNLABELLED_PAIRS


def _content_of_table(records: Iterable[Record | BadRow]) -> _Content:
    """Classify a table. It is read to the end only if it holds pairs and none has a label."""
    has_bad_rows = False
    has_pairs = False
    for number, record in enumerate(records):
        if isinstance(record, BadRow):
            if not has_pairs and number >= _MOST_LEADING_BAD_ROWS:
                return _Content.UNREADABLE
            has_bad_rows = True
            continue
        cells = {normalised_name(name): value for name, value in record.fields.items()}
        has_pairs = has_pairs or _is_header_of_pairs(set(cells))
        if not has_pairs:
            return _Content.UNREADABLE if has_bad_rows else _Content.OTHER
        user_values = [value for name, value in cells.items() if not _is_written_by_gen(name)]
        if any(value is not None and str(value).strip() for value in user_values):
            return _Content.LABELS
    return _Content.UNREADABLE if has_bad_rows else _Content.UNLABELLED_PAIRS


def _is_written_by_gen(column: str) -> bool:
    return column == "review_reason" or bool(_SIDE_COLUMN.fullmatch(column))


def _is_header_of_pairs(names: set[str]) -> bool:
    """Return whether the columns are those of `--pairs`. Another command's output holds only a copy of any labels."""
    sides = {match[1] for name in names if (match := _SIDE_COLUMN.fullmatch(name))}
    is_pairs = {"left_row", "right_row"} <= names or ("label" in names and len(sides) == 2)
    return is_pairs and names.isdisjoint(ADDED_COLUMNS)
