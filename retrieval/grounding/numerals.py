"""Reads numbers that are written in words or in kanji, with text2num and kanjize."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import text_to_num
from kanjize import kanji2number

from retrieval.grounding.tokens import tokens_at

KANJI_DIGITS = "〇零一二三四五六七八九壱弐"
KANJI_UNITS = "十百千万億兆"

_LANGUAGES_WITH_WORDS = ("da", "de", "en", "es", "fr", "it", "nl", "pt")  # those that text2num reads
_LETTERS = re.compile(r"[^\W\d_]+")
_TOKEN = re.compile(r"\w+|[^\w ]")
_MAX_GAP = len(" virgule ")  # characters between two words of one number
_MAX_KANJI_LENGTH = 40
_COUNTED = re.compile(rf"[{KANJI_DIGITS}十]+[つ月日人]")  # the dictionary has these as single words


class SpelledNumber(NamedTuple):
    """A number in words, with its span in the text."""

    start: int
    end: int
    value: Decimal
    is_ordinal: bool = False


class _Token(text_to_num.Token):  # type: ignore[misc]
    """A word or a punctuation mark, as text2num takes it."""

    def __init__(self, text: str) -> None:
        self._text = text

    def text(self) -> str:
        return self._text


def word_numerals(text: str, language: str) -> Iterator[SpelledNumber]:
    """Find the numbers that a text writes in words.

    >>> [int(numeral.value) for numeral in word_numerals("Twenty-five or a hundred and six", "en")]
    [25, 106]
    """
    if language not in _LANGUAGES_WITH_WORDS:
        return
    for start, end in _spans_of_number_words(text, language):
        tokens = list(_TOKEN.finditer(text, start, end))
        for found in text_to_num.find_numbers([_Token(token[0]) for token in tokens], language, 0):
            value = Decimal(repr(found.value))
            yield SpelledNumber(tokens[found.start].start(), tokens[found.end - 1].end(), value, found.is_ordinal)


def _spans_of_number_words(text: str, language: str) -> list[tuple[int, int]]:
    """Return the parts of a text that hold number words. Giving text2num the whole text is much slower."""
    spans = list[tuple[int, int]]()
    for word in _LETTERS.finditer(text):
        if word_value(word[0], language) is None:
            continue
        is_near = spans and word.start() - spans[-1][1] <= _MAX_GAP
        start = spans.pop()[0] if is_near else word.start()
        spans.append((start, word.end()))
    return spans


@lru_cache(maxsize=2**16)
def word_value(word: str, language: str) -> float | None:
    """Return the value of a single number word, or None for any other word."""
    if language not in _LANGUAGES_WITH_WORDS or not word.isalpha():
        return None
    found = text_to_num.find_numbers([_Token(word)], language, 0)
    return float(found[0].value) if found else None


def kanji_value(numeral: str) -> Decimal | None:
    """Return the value of a numeral in kanji, which may have digits too, or None if it is not well formed.

    >>> [kanji_value(numeral) for numeral in ("二〇二四", "1万2,000", "十十")]
    [Decimal('2024'), Decimal('12000'), None]
    """
    if len(numeral) > _MAX_KANJI_LENGTH:
        return None
    try:
        return Decimal(kanji2number(numeral.replace(",", "")))
    except ValueError:
        return None


def is_japanese_numeral(text: str, start: int, end: int) -> bool:
    """Tell whether a span of kanji is a number, and not part of a word.

    >>> is_japanese_numeral("九人が来た", 0, 1), is_japanese_numeral("九州に来た", 0, 1)
    (True, False)
    """
    return all(
        token.tags[1] == "数" or (token.tags[1] != "固有名詞" and _COUNTED.fullmatch(token.surface))
        for token in tokens_at(text, start, end)
    )
