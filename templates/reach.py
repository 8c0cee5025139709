"""Which gold entities no search can find."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from templates.entities import Mark
from templates.words import split_words


class Unreachable(NamedTuple):
    off_word_boundary: int
    over_max_words: int


def count_unreachable(texts: Iterable[tuple[str, Sequence[Mark]]], language: str, max_words: int) -> Unreachable:
    """The gold entities that are not among the candidate spans."""
    off_boundary = too_long = 0
    for text, marks in texts:
        words = split_words(text, language) if marks else []
        firsts, lasts = ({word[edge]: number for number, word in enumerate(words)} for edge in (0, 1))
        for start, end, _ in marks:
            if start not in firsts or end not in lasts:
                off_boundary += 1
            elif lasts[end] - firsts[start] >= max_words:
                too_long += 1
    return Unreachable(off_boundary, too_long)
