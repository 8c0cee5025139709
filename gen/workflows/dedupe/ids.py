"""Recognises the columns that only number the rows."""

import re
from collections.abc import Callable, Sequence

from gen.linkage.kinds import tells_variants_apart

# Gives a column's text in each row of a table, or in so many first rows.
ColumnTexts = Callable[[str, int | None], list[str]]

_ID_NAME = re.compile(r"(?i:.*[ _.-](id|key|no)|.*(番号|コード))|.*[a-z](Id|ID)|.*[^\x00-\x7f]ID")
_RANDOM_ID = re.compile(r"[0-9a-f-]{20,}", re.IGNORECASE)
_MIN_SERIAL_ROWS = 10  # in fewer rows, ages or sizes may run from 1 by chance
_FIRST_ROWS = 3000


def numbers_rows(name: str, tables: Sequence[ColumnTexts]) -> bool:
    """Return whether a column is a row id: its values are unique, and are serial, random or under an id's name."""
    if tells_variants_apart(name):
        return False
    if not all(_are_unique(texts_of(name, _FIRST_ROWS)) for texts_of in tables):  # quick, and usually enough
        return False
    columns = [texts_of(name, None) for texts_of in tables]
    if not all(map(_are_unique, columns)):
        return False
    texts = [text for column in columns for text in column]
    if _are_unique(texts) and (_ID_NAME.fullmatch(name) or all(map(_RANDOM_ID.fullmatch, texts))):
        return True
    return all(map(_are_serial, columns))


def _are_unique(texts: Sequence[str]) -> bool:
    return all(texts) and len(set(texts)) == len(texts)


def _are_serial(texts: Sequence[str]) -> bool:
    if len(texts) < _MIN_SERIAL_ROWS or not all(text.isdecimal() and len(text) < 19 for text in texts):
        return False
    numbers = list(map(int, texts))
    return max(numbers) - min(numbers) < 2 * len(numbers)
