"""Finds the columns of a token-per-line file that hold the word, the tag and the sentence."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from gen.errors import AmbiguousFileError
from gen.io.annotations.tokens import TAG
from gen.io.records import DataFile
from gen.utils.console import say_once

Cells = Sequence[str]

_MOSTLY = 0.9
_ENOUGH_WORDS = 200  # to tell words from other columns by how many are distinct
_PHRASES = re.compile(r"O|.-(NP|VP|PP|ADVP|ADJP|SBAR|PRT|CONJP|INTJ|LST|UCP|NC|VC|PC)")  # CoNLL's chunks
_ID = re.compile(r".*\d|")
_PART_OF_SPEECH = re.compile(r"[A-Z]{2,5}\$?|\W+|_|[名動助形副接記連感代補].*[詞号]")


class TokenColumns(NamedTuple):
    """Holds column indexes, from 0. If lines differ in their number of columns, `width` is None and the tag is last."""

    word: int
    tag: int | None
    width: int | None
    sentence: int | None = None  # has one id for each sentence
    counter: int | None = None  # counts the tokens of each sentence


def find_columns(rows: Sequence[Cells], has_breaks: bool, source: DataFile) -> TokenColumns:
    """Find the columns from the first lines of a file. `has_breaks` says whether empty lines end its sentences."""
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=2)
    columns = [list(cells) for cells in zip(*(row for row in rows if len(row) == width), strict=True)]
    given = source.config and source.config.token_columns
    if given and max(given.word, given.tag) <= width:
        word = given.word - 1
        tag = given.tag - 1
    elif not columns or (widths[width] < _MOSTLY * len(rows) and _mostly([row[-1] for row in rows], TAG.fullmatch)):
        return TokenColumns(0, -1, None)
    else:
        tag = _tag_column(columns, source)
        if tag is None and width > 1 and not (width == 2 and _mostly(columns[0], str.isdecimal)):
            return TokenColumns(0, -1, None)  # so each line is refused, by its number
        word = _word_column(columns, tag, source)
    others = [] if has_breaks else [column for column in range(width) if column not in (word, tag)]
    sentence = next((column for column in others if _is_sentence_id(columns[column])), None)
    index = next((column for column in others if _is_index(columns[column])), None)
    return TokenColumns(word, tag, width, sentence, index)


def _tag_column(columns: Sequence[Cells], source: DataFile) -> int | None:
    """Return the column of entity tags. Chunk tags, and tags that are nested in another column's, are passed over."""
    fractions = [_fraction(cells, TAG.fullmatch) if len(columns) > 1 else 0 for cells in columns]
    if max(fractions) < 0.5:
        return None
    found = [column for column, fraction in enumerate(fractions) if fraction >= _MOSTLY * max(fractions)]
    if len(found) == len(columns):  # the words look like tags too
        return found[-1]
    found = [column for column in found if not _is_of_phrases(columns[column])] or found
    inside = {column: {row for row, tag in enumerate(columns[column]) if tag.upper() != "O"} for column in found}
    outer = max(reversed(found), key=lambda column: len(inside[column]))
    for column in found:
        own = inside[column]
        is_nested = 2 * len(own) <= len(inside[outer]) and len(own - inside[outer]) <= (1 - _MOSTLY) * len(own)
        if columns[column] != columns[outer] and not is_nested:
            word = _word_column(columns, outer, source)
            raise _ambiguity(source, "tags", columns, sorted([(word, column), (word, outer)]))
        if own and columns[column] != columns[outer]:
            say_once(
                f"{source.name}: the tags of column {outer + 1} are read, and not those inside them in {column + 1}."
            )
    return outer


def _word_column(columns: Sequence[Cells], tag: int | None, source: DataFile) -> int:
    """Return the first column that does not hold tags, ids or parts of speech."""
    found = [column for column in range(len(columns)) if column != tag]
    for is_other in (TAG.fullmatch, _ID.fullmatch, _PART_OF_SPEECH.fullmatch):
        kept = [column for column in found if not _mostly(columns[column], is_other)]
        found = kept or (found[-1:] if is_other == _ID.fullmatch else found)
    distinct = {column: len(set(columns[column])) for column in found}
    first = next((column for column in found if distinct[column] > 1), found[0])
    richest = max(found, key=distinct.__getitem__)
    if len(columns[first]) >= _ENOUGH_WORDS and distinct[richest] > 2 * distinct[first] and tag is not None:
        raise _ambiguity(source, "words", columns, [(first, tag), (richest, tag)])
    return first


def _ambiguity(source: DataFile, kind: str, columns: Sequence[Cells], ways: Sequence[tuple[int, int]]) -> Exception:
    one, other = ([*zip(columns[word], columns[tag], strict=True)] for word, tag in ways)
    row = next((row for row, pair in enumerate(one) if pair != other[row]), 0)
    readings = (
        f"as {columns[word][row]!r} with {columns[tag][row]}, add 'ner.columns={{word: {word + 1}, tag: {tag + 1}}}'"
        for word, tag in ways
    )
    return AmbiguousFileError(f"{source.name}: two columns may hold the {kind}. To read a line {'; '.join(readings)}.")


def _is_of_phrases(tags: Cells) -> bool:
    return any(tag != "O" for tag in tags) and all(map(_PHRASES.fullmatch, tags))


def _is_sentence_id(cells: Cells) -> bool:
    runs = [value for value, _ in groupby(filter(None, cells))]
    return all(map(_ID.fullmatch, runs)) and len(set(runs)) == len(runs) < len(cells) and not _is_index(cells)


def _is_index(cells: Cells) -> bool:
    if not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
        return False
    steps = list(pairwise(map(int, cells)))
    counts_on = sum(after == before + 1 for before, after in steps)
    return 2 * counts_on >= len(steps) and all(after in (before + 1, int(cells[0])) for before, after in steps)


def _fraction(cells: Cells, holds: Callable[[str], object]) -> float:
    return sum(bool(holds(cell)) for cell in cells) / len(cells)


def _mostly(cells: Cells, holds: Callable[[str], object]) -> bool:
    return _fraction(cells, holds) >= _MOSTLY
