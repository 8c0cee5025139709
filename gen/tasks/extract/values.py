"""Compares two spellings of a value, and finds a gold value in its text."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import regex

from gen.linkage.normalisation import as_amount, as_date, plain_text
from retrieval.grounding.numbers import find_numbers
from templates.text.words import cut_words, is_inside_spaced_word, split_words

Offsets = tuple[int, int]

_IGNORED = regex.compile(r"[\s\p{Cf}\p{Variation_Selector}]")
_DASH = regex.compile(r"[\p{Pd}−]")
# `RM57.80` and `7pm` are one word to `split_words`, but a value may start or end at their digits.
_DIGIT_EDGE = regex.compile(r"(?<=\d)(?=\p{L})|(?<=\p{L})(?=\d)")
# The Japanese word splitter may join the end of a value to what follows: `1日付` is `1` and `日付`.
_JAPANESE_EDGE = regex.compile(
    r"(?<=\d[千万億]*\p{Han})(?=\p{L})"  # after a number's unit
    r"|(?<=\p{L})(?=[様殿氏宛付分迄頃等他]|御中)"  # before a suffix
    r"|(?<=\p{L})(?=(?:株式|有限|合同)会社)|(?<=(?:株式|有限|合同)会社)(?=\p{L})"
)
_INSIDE_NUMBER = regex.compile(r"(?<=\d)(?=[.,:．，：]\d)|(?<=\d[.,:．，：])(?=\d)")
_BEFORE_NUMBER = regex.compile(r"(?P<sign>[-▲△]?) ?(?P<currency>\p{Sc}?) ?(?P<inner_sign>-?)")
_AFTER_NUMBER = regex.compile(r" ?(?P<currency>[\p{Sc}円]?)")
_AS_A_SPREADSHEET_WRITES = re.compile(r"-?(\d(\.\d+)?[eE][-+]\d\d?|\d{1,3}( \d{3})+[.,]\d+)")
_SHORT_YEAR = re.compile(r"(\d\d?[-/.]\d\d?[-/.]|\d\d?[ -]?[a-z]{3,9}[ -]?)(\d\d)")
_DATE_END = re.compile(r"[\d月日]")
_CENTURY_ENDS = 69  # as in POSIX: 68 is 2068, and 69 is 1969
_SERIAL_DAY_ZERO = date(1899, 12, 30)  # a date cell that has lost its format holds the days since then
_SERIAL_DAYS = range(18_264, 73_051)  # from 1950 to 2099
_LONGEST_NUMBER_OR_DATE = 60  # characters
_MOST_DATE_WORDS = 10


class _Meaning(NamedTuple):
    """What a value stands for, apart from its spelling.

    Attributes:
        number: its value, if it is a number with at most a sign and a currency.
        currency: the symbol of that currency.
        dates: its ISO form with the month first and with the day first, if it is a date.
    """

    number: Decimal | None = None
    currency: str = ""
    dates: tuple[str, ...] = ()


def same_value(first: str, second: str, language: str) -> bool:
    """Return whether two values differ only in case, width, spacing or the spelling of a number or a date.

    >>> same_value("ＡＣＭＥ  Ltd", "Acme Ltd", "en"), same_value("12000", "1万2000円", "ja")
    (True, True)
    >>> same_value("2024-03-05", "5 March 2024", "en"), same_value("8", "8 pm", "en")
    (True, False)
    """
    if folded_value(first) == folded_value(second):
        return True
    one = _meaning(first, language)
    other = _meaning(second, language)
    if one.number is not None and one.number == other.number:
        return one.currency == other.currency or not (one.currency and other.currency)
    return any(map(str.__eq__, one.dates, other.dates))


def folded_value(value: str) -> str:
    """Return a value without case, width and spacing."""
    return _folded(value)[0]


@lru_cache(maxsize=2**14)
def _meaning(value: str, language: str) -> _Meaning:
    if len(value) > _LONGEST_NUMBER_OR_DATE:
        return _Meaning()
    text = " ".join(unicodedata.normalize("NFKC", value).replace("−", "-").split())
    return _Meaning(*_as_number(text, language), _as_dates(text) or _as_serial_dates(text))


def value_edges(text: str) -> set[int]:
    """Return the offsets at which a value may start or end, even if they are inside a word.

    >>> sorted(value_edges("7pm")), sorted(value_edges("1日付"))
    ([1], [1, 2])
    """
    return {edge.start() for pattern in (_DIGIT_EDGE, _JAPANESE_EDGE) for edge in pattern.finditer(text)}


class ValueFinder:
    """Finds the places of values in one text.

    Example:
        >>> finder = ValueFinder("Paid RM1,200.00 on 5 March 2024 to ACME.", "en")
        >>> finder.places("Acme"), finder.places("1200"), finder.places("2024-03-05"), finder.places("200")
        ([(35, 39)], [(7, 15)], [(19, 31)], [])
    """

    def __init__(self, text: str, language: str) -> None:
        self._text = text
        self._language = language

    def places(self, value: str) -> list[Offsets]:
        """Return every occurrence of a value. Other spellings of a number or a date count if its own is not there."""
        if places := list(self._literal_places(folded_value(value))):
            return places
        wanted = _meaning(value, self._language)
        if wanted.number is not None:
            places = [place for place in self._numbers if self._is_at(place, value)]
        if not places and wanted.dates:
            places = self._dates(value)
        return places

    def _literal_places(self, wanted: str) -> Iterator[Offsets]:
        folded, offsets = self._folded
        index = folded.find(wanted) if wanted else -1
        while index >= 0:
            after = index + len(wanted)
            start = offsets[index]
            end = offsets[after - 1] + 1
            splits_character = (index and offsets[index - 1] == start) or offsets[after : after + 1] == [end - 1]
            if not splits_character and self._is_edge(start) and self._is_edge(end):
                yield start, end
            index = folded.find(wanted, index + 1)

    def _is_edge(self, offset: int) -> bool:
        """Return whether a value may start or end here: not inside a word, and not inside a number."""
        if _INSIDE_NUMBER.match(self._text, offset):
            return False
        return bool(_DIGIT_EDGE.match(self._text, offset)) or not is_inside_spaced_word(self._text, offset)

    def _dates(self, value: str) -> list[Offsets]:
        """Return the shortest spans that spell a date, without the weekday or the time beside it."""
        found = [place for place in self._date_places if self._is_at(place, value)]
        shortest = [outer for outer in found if not any(_holds(outer, inner) for inner in found)]
        return [(start, end + self._text.startswith("日", end)) for start, end in shortest]

    def _is_at(self, place: Offsets, value: str) -> bool:
        return same_value(self._text[slice(*place)], value, self._language)

    @cached_property
    def _folded(self) -> tuple[str, list[int]]:
        return _folded(self._text)

    @cached_property
    def _numbers(self) -> list[Offsets]:
        """The places of the numbers, each alone and with the sign before it."""
        places = []
        for number in find_numbers(self._text, self._language):
            if not (self._is_edge(number.start) and self._is_edge(number.end)):
                continue
            places.append((number.start, number.end))
            before = self._text[max(number.start - 2, 0) : number.start]
            if sign := regex.search(r"[-−－▲△]\p{Sc}?$", before):
                places.append((number.start - len(sign[0]), number.end))
        return places

    @cached_property
    def _date_places(self) -> list[Offsets]:
        words = cut_words(split_words(self._text, self._language), value_edges(self._text))
        return [
            (start, end)
            for index, (_, end) in enumerate(words)
            if _DATE_END.match(self._text, end - 1)
            for start, _ in words[max(index + 1 - _MOST_DATE_WORDS, 0) : index + 1]
            if end - start <= _LONGEST_NUMBER_OR_DATE and _as_dates(" ".join(self._text[start:end].split()))
        ]


def _holds(outer: Offsets, inner: Offsets) -> bool:
    return outer != inner and outer[0] <= inner[0] and inner[1] <= outer[1]


def _folded(text: str) -> tuple[str, list[int]]:
    """Return a text without case, width and spacing, and the offset in the text of each of its characters.

    One space stays between two digits, because `1 2` is not `12`.
    """
    characters = list[str]()
    offsets = list[int]()
    for offset, character in enumerate(text):
        plain = _folded_character(character)
        if plain[:1].isdigit() and characters and characters[-1].isdigit() and offsets[-1] < offset - 1:
            characters.append(" ")
            offsets.append(offset - 1)
        characters += plain
        offsets += [offset] * len(plain)
    return "".join(characters), offsets


@cache
def _folded_character(character: str) -> str:
    return str(_DASH.sub("-", _IGNORED.sub("", unicodedata.normalize("NFKD", character).casefold())))


def _as_number(text: str, language: str) -> tuple[Decimal | None, str]:
    """Return the value and the currency of a text that is one number."""
    if _AS_A_SPREADSHEET_WRITES.fullmatch(text) and (amount := as_amount(text.lower())):
        return Decimal(amount.text), ""
    numbers = find_numbers(text, language)
    if len(numbers) != 1:
        return None, ""
    number = numbers[0]
    value = number.readings[0]
    before = _BEFORE_NUMBER.fullmatch(text, 0, number.start)
    after = _AFTER_NUMBER.fullmatch(text, number.end)
    if not (before and after and isinstance(value, Decimal)) or ":" in text:  # 8:00 is a time, and not the number 8
        return None, ""
    currency = (before["currency"] or after["currency"]).replace("円", "¥")
    return -value if before["sign"] or before["inner_sign"] else value, currency


def _as_dates(text: str) -> tuple[str, ...]:
    """Return the ISO forms of a text that is one date, with the month first and with the day first."""
    plain = plain_text(text)
    if short := _SHORT_YEAR.fullmatch(plain):
        plain = f"{short[1]}{20 if int(short[2]) < _CENTURY_ENDS else 19}{short[2]}"
    month_first = as_date(plain)
    return (month_first, as_date(plain, day_first=True) or month_first) if month_first else ()


def _as_serial_dates(text: str) -> tuple[str, ...]:
    """Return the same for a spreadsheet's serial number of a day.

    >>> _as_serial_dates("45376"), _as_serial_dates("12000")
    (('2024-03-25', '2024-03-25'), ())
    """
    if not (text.isdecimal() and int(text) in _SERIAL_DAYS):
        return ()
    return ((_SERIAL_DAY_ZERO + timedelta(int(text))).isoformat(),) * 2
