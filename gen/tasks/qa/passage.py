"""Finds the slices of a context that may be answers, and the tokens with which the model writes each.

A slice is written with the context's own tokens. Only where it starts or ends inside one, as `sad.` does in `sad...`,
is that part tokenised on its own.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from templates.text.tokens import LiteralTokenizer, Tokens
from templates.text.windows import Sentence, tokenized
from templates.text.words import split_sentences, split_words

_CHARACTER = regex.compile(r"(?=\S)\X")
_LONGEST_SPLIT_UNIT = 32  # characters. A longer one is a run that the tokenizer does not know.


class Unit(NamedTuple):
    """Holds one token, or several that share a character. The units cover all of a text except its spaces."""

    start: int
    end: int
    tokens: tuple[int, ...]


def split_units(tokenizer: LiteralTokenizer, text: str) -> list[Unit]:
    """Tokenise a text, and return its units with their character offsets."""
    chunks = list(re.finditer(r"\S+", text))
    # The model is shown one space before each chunk, and a token for that space belongs to the chunk.
    origins = [offset for chunk in chunks for offset in (chunk.start(), *range(*chunk.span()))]
    (encoding,) = tokenizer.encode(["".join(f" {chunk[0]}" for chunk in chunks)])
    starts = list[int]()
    groups = list[list[int]]()
    reached = 0
    for token, (first, last) in zip(encoding.ids, encoding.offsets, strict=True):
        start = origins[min(first, len(origins) - 1)]
        if not groups or (start > starts[-1] and first >= reached):
            starts.append(start)
            groups.append([])
        groups[-1].append(token)
        reached = max(reached, last)
    ends = [start + len(text[start:end].rstrip()) for start, end in zip(starts, [*starts[1:], len(text)], strict=False)]
    return list(map(Unit, starts, ends, map(tuple, groups)))


def word_units(tokenizer: LiteralTokenizer, text: str, language: str) -> list[Unit]:
    """Return a unit for each word, so that no token holds parts of two words."""
    sentences = [Sentence(text, words) for words in split_sentences(text, split_words(text, language))]
    words = (word for sentence in tokenized(tokenizer, sentences, keeps_added_spaces=False) for word in sentence)
    return [Unit(*word, tokens) for word, tokens in words]


class Cursor(NamedTuple):
    """Holds a slice that the model is writing."""

    start: int
    end: int
    unit: int  # the index of its last unit
    left: Tokens  # the tokens that must still be written to reach `end`


class Passage:
    """Holds a context. Its slices start and end at word boundaries or, without `whole_words`, at any character."""

    def __init__(
        self, text: str, units: Sequence[Unit], encode: Callable[[str], Tokens], language: str, whole_words: bool
    ) -> None:
        self.text = text
        self.units = units
        self._encode = encode
        words = split_words(text, language)
        self._word_starts = {word.start for word in words}
        self._word_ends = {word.end for word in words}
        pieces = words if whole_words else [character.span() for character in _CHARACTER.finditer(text)]
        self._starts = [start for start, _ in pieces]
        self._ends = [end for _, end in pieces]
        self._may_end = set(self._ends)

    def split_words_at(self, start: int, end: int) -> int:
        """Return how many of a slice's two edges are inside a word."""
        return (start not in self._word_starts) + (end not in self._word_ends)

    def snapped(self, start: int, end: int) -> tuple[int, int] | None:
        """Return the shortest allowed slice that covers these offsets, or None if they cover only spaces."""
        first = bisect_right(self._ends, start)
        last = bisect_left(self._starts, end) - 1
        return (self._starts[first], self._ends[last]) if first <= last else None

    def units_of(self, start: int, end: int) -> range:
        """Return the indices of the units that a slice overlaps."""
        first = bisect_right(self.units, start, key=lambda unit: unit.end)
        return range(first, bisect_left(self.units, end, key=lambda unit: unit.start))

    def write(self, start: int, end: int) -> list[int]:
        """Return the tokens with which a slice is written."""
        units = (self.units[number] for number in self.units_of(start, end))
        return [token for unit in units for token in self._part(unit, max(start, unit.start), min(end, unit.end))]

    def openings(self, window: range) -> Iterator[Cursor]:
        """Yield a cursor for each way in which a slice can start in a window."""
        for number in window:
            unit = self.units[number]
            for start in _within(self._starts, unit.start, unit.start + 1 if _is_long(unit) else unit.end):
                yield from self._into(number, start)

    def going_on(self, cursor: Cursor, window: range) -> Iterable[Cursor]:
        """Return the ways in which a slice can continue. Each has at least one token left to write."""
        if cursor.left:
            return [cursor]
        reaches_next = cursor.end == self.units[cursor.unit].end and cursor.unit + 1 in window
        return self._into(cursor.unit + 1, cursor.start) if reaches_next else []

    def finished(self, cursors: Iterable[Cursor]) -> list[tuple[int, int]]:
        """Return the complete slices among the cursors, in order. Only those that split the fewest words count."""
        slices = {cursor[:2] for cursor in cursors if not cursor.left and cursor.end in self._may_end}
        fewest = min((self.split_words_at(*edges) for edges in slices), default=0)
        return sorted(edges for edges in slices if self.split_words_at(*edges) == fewest)

    def slices_of(self, tokens: Sequence[int], window: range) -> list[tuple[int, int]]:
        """Return the slices of a window that are written with these tokens, as the search finds them."""
        cursors: Iterable[Cursor] = self.openings(window)
        for number, token in enumerate(tokens):
            ways = (way for cursor in cursors for way in self.going_on(cursor, window)) if number else cursors
            cursors = [way._replace(left=way.left[1:]) for way in ways if way.left[0] == token]
        return self.finished(cursors)

    def _into(self, number: int, start: int) -> Iterator[Cursor]:
        """Yield a cursor for each offset in a unit at which a slice from `start` can end or continue."""
        unit = self.units[number]
        entry = max(start, unit.start)
        for end in [*([] if _is_long(unit) else _within(self._ends, entry + 1, unit.end)), unit.end]:
            if tokens := self._part(unit, entry, end):
                yield Cursor(start, end, number, tokens)

    def _part(self, unit: Unit, start: int, end: int) -> Tokens:
        """Return the tokens of a unit, or of a part of it."""
        if (start, end) == (unit.start, unit.end):
            return unit.tokens
        space = " " if start == 0 or self.text[start - 1].isspace() else ""
        return self._encode(space + " ".join(self.text[start:end].split()))


def _within(offsets: list[int], start: int, end: int) -> list[int]:
    return offsets[bisect_left(offsets, start) : bisect_left(offsets, end)]


def _is_long(unit: Unit) -> bool:
    return unit.end - unit.start > _LONGEST_SPLIT_UNIT
