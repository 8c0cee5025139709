"""Finds the numbers of a text and compares them by value, so that `seven`, `七` and `７` are all 7."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from retrieval.grounding import dates
from retrieval.grounding.numerals import (
    KANJI_DIGITS,
    KANJI_UNITS,
    is_japanese_numeral,
    kanji_value,
    word_numerals,
    word_value,
)
from retrieval.words import primary_language

Reading = Decimal | str  # a value, or a part of a date such as `month 3`

_MAX_ROUNDING_ERROR = Decimal("0.05")  # relative to the value
_MAX_APPROXIMATION_ERROR = Decimal("0.2")  # for a number that says it is approximate
_MAX_DIGITS = 24  # a longer number is compared only by its spelling
_DECIMAL_POINT_LANGUAGES = ("en", "ja", "zh", "ko", "hi", "th", "he")
# One character for one, so that spans stay valid.
_NARROW = str.maketrans("０１２３４５６７８９，．－−‐：／％\u00a0\u202f亿萬", "0123456789,.---:/%  億万")

_DIGITS = r"\d+(?:[.,]\d+)*"
_PHONE = r"(?!\d{4}-\d\d?-\d\d?\b|\d\d?-\d\d?-\d{4}\b|[12]\d{3}-[12]\d{3}\b)(?:\d{1,4}-){1,4}\d{3,}(?![\d]|[.,]\d)"
_SHORTEST_PHONE = 7  # digits
_NUMBER = re.compile(
    rf"(?=[\d{KANJI_DIGITS}{KANJI_UNITS}])(?:"
    rf"(?P<kanji>(?:{_DIGITS})?+[{KANJI_UNITS}](?:{_DIGITS}|[{KANJI_DIGITS}{KANJI_UNITS}])*"
    rf"|[{KANJI_DIGITS}][{KANJI_DIGITS}{KANJI_UNITS}]*)"
    rf"|(?P<phone>(?=(?:\d-?){{{_SHORTEST_PHONE}}}){_PHONE})"
    r"|(?P<spaced>\d{1,3}(?: \d{3})+(?![\d]|[.,]\d))"
    rf"|(?P<digits>{_DIGITS})(?::00)?)"
)
_DIGITS_WITH_UNITS = re.compile(rf"({_DIGITS})([{KANJI_UNITS}]+)")
_COMMA_GROUPS = re.compile(r"[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?")
_POINT_GROUPS = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")
_SEPARATOR = re.compile(r"[., -]")
_NEXT_WORD = re.compile(r"(?P<half> and a half)?[ -]?(?P<word>[a-zà-ÿ]{1,20})?", re.IGNORECASE)
_RANGE = re.compile(r" ?(?:to|and|or|から|[-–~〜～、]) ?[$€£¥]?", re.IGNORECASE)
_ABOUT_BEFORE = re.compile(r"(?:about|around|nearly|almost|over|than|some|約|およそ) ?[$€£¥]?\Z", re.IGNORECASE)
_ABOUT_AFTER = re.compile(r"\w{0,2}?(?:以上|超|余|近く|前後)")
_PERCENT = re.compile(r" ?(?:%|pct|per ?cent|パーセント)", re.IGNORECASE)

# text2num has no abbreviations. The ambiguous ones may also be units, as in `5m` for metres.
_SCALES = {"mln": 10**6, "mn": 10**6, "mio": 10**6, "bln": 10**9, "bn": 10**9, "trillion": 10**12, "dozen": 12}
_AMBIGUOUS_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9, "tn": 10**12}
# Words that give a quantity and are not numerals. They support a number, and need no support themselves.
_QUANTITIES: dict[str, tuple[Reading, ...]] = {
    "half a million": (Decimal(500_000),),
    "half a billion": (Decimal(500_000_000),),
    "half a dozen": (Decimal(6),),
    "a dozen": (Decimal(12),),
    "half": (Decimal("0.5"), "percent 50"),
    "十分": (Decimal(10),),  # the dictionary reads it as "enough", also where it is ten minutes
    "半分": (Decimal("0.5"), "percent 50"),
    **dict.fromkeys(("single", "once", "ひとり", "ひとつ", "元年"), (Decimal(1),)),
    **dict.fromkeys(("twice", "both", "pair", "couple", "ふたり", "ふたつ"), (Decimal(2),)),
}
_ARTICLE = re.compile(r"\b(an?|no) (?=([a-z]+))")  # `a truck` supports `1 truck`, and no other 1
_BARE_POINT = re.compile(r"(?<![\w.])\.\d+")
_QUANTITY = re.compile(rf"(?<![a-z])(?:{'|'.join(_QUANTITIES)})(?![a-z])")


class Numeral(NamedTuple):
    """A number in a text.

    Attributes:
        readings: What it may mean, the likeliest first. `5m` is 5 or 5,000,000.
        parts: The numbers that it consists of, if it may be a list or a date such as `2024.1.5`.
        step: The value of its last significant digit, to which it may have been rounded.
        coefficient: The number before a scale word: 1.5 in `1.5 million`.
        is_vague: Whether it is often no quantity at all, as `one`, `second` and `hundreds` are.
        is_approximate: Whether a word such as `about` or `以上` goes with it.
    """

    start: int
    end: int
    readings: tuple[Reading, ...]
    parts: tuple[Decimal, ...] = ()
    step: Decimal = Decimal(1)
    coefficient: Decimal | None = None
    is_vague: bool = False
    is_approximate: bool = False


def find_numbers(text: str, language: str) -> list[Numeral]:
    """Find the numbers of a text, in digits, words or kanji.

    Args:
        text: The text to read.
        language: Its language code, which decides the number words and the decimal mark.

    Returns:
        The numbers from left to right. Their spans do not overlap.

    >>> [int(number.readings[0]) for number in find_numbers("1.5 mln, seven, 1万2000 or １，５００", "en")]
    [1500000, 7, 12000, 1500]
    """
    language = primary_language(language)
    text = text if text.isascii() else text.translate(_NARROW)
    found = sorted([*_in_digits_or_kanji(text, language), *_in_words(text, language)], key=lambda number: number.start)
    numbers = list[Numeral]()
    for number in found:
        if numbers and number.start < numbers[-1].end:
            continue  # the scale word of the number before it
        number = _with_context(_with_scale(number, text, language), text)
        if numbers and _RANGE.fullmatch(text, numbers[-1].end, number.start):
            numbers[-1] = _as_start_of_range(numbers[-1], number)
        numbers.append(number)
    return numbers


class SourceNumbers:
    """The numbers of a source, as support for those of a target.

    >>> source = SourceNumbers("Sales of 1,532,000 in seven shops", "en")
    >>> [source.supports(number) for number in find_numbers("1.5 million, 7, 1.5 billion, six", "en")]
    [True, True, False, False]
    """

    def __init__(self, text: str, language: str) -> None:
        self._readings = set[Reading]()
        for number in find_numbers(text, language):
            self._readings.update(number.readings, number.parts)
            if number.coefficient is not None:
                self._readings.add(number.coefficient)
        lower = text.lower()
        for quantity in _QUANTITY.findall(lower):
            self._readings.update(_QUANTITIES[quantity])
        self._readings.update(f"{int(article != 'no')} {noun}" for article, noun in _ARTICLE.findall(lower))
        self._values = sorted(reading for reading in self._readings if isinstance(reading, Decimal))

    def has(self, reading: Reading) -> bool:
        """Tell whether a number of the source has this reading."""
        return reading in self._readings

    def supports(self, number: Numeral) -> bool:
        """Tell whether the source has the number, all of its parts, or a value that rounds to it."""
        if not self._readings.isdisjoint(number.readings):
            return True
        if number.parts and self._readings.issuperset(number.parts):
            return True
        return any(self._rounds_to(value, number) for value in number.readings if isinstance(value, Decimal))

    def _rounds_to(self, value: Decimal, number: Numeral) -> bool:
        step = number.step
        tolerance = value * _MAX_ROUNDING_ERROR
        if number.is_approximate:
            step = max(step, _last_digit(value.normalize()))
            tolerance = value * _MAX_APPROXIMATION_ERROR
        below = min(step / 2, tolerance)
        # Large amounts are also rounded down: a headline gives 76.55 million as 76 million.
        above = min(step, tolerance) if step > 1 else below
        index = bisect_left(self._values, value - below)
        return index < len(self._values) and self._values[index] < value + above


def _in_digits_or_kanji(text: str, language: str) -> Iterator[Numeral]:
    for match in _NUMBER.finditer(text):
        start, end = match.span()
        if end - start > 2 * _MAX_DIGITS:
            yield Numeral(start, end, (match[0],))
        elif match["kanji"]:
            yield from _in_kanji(match, language)
        elif match["digits"]:
            has_bare_point = start and _BARE_POINT.fullmatch(text, start - 1, end)
            yield _in_digits(f"0.{match[0]}" if has_bare_point else match["digits"], start, end, language)
        else:
            parts = tuple(map(Decimal, _SEPARATOR.split(match[0])))
            yield Numeral(start, end, (Decimal(_SEPARATOR.sub("", match[0])),), parts)


def _in_digits(digits: str, start: int, end: int, language: str) -> Numeral:
    """Read digits with their separators: `1,500` and `1.500.000` have groups, and `1,5` has a decimal comma."""
    if digits.isdecimal():
        return Numeral(start, end, (Decimal(digits),))
    uses_point = language in _DECIMAL_POINT_LANGUAGES
    has_one_separator = len(_SEPARATOR.findall(digits)) == 1
    spellings = []
    if _COMMA_GROUPS.fullmatch(digits):
        spellings.append(digits.replace(",", ""))
    if _POINT_GROUPS.fullmatch(digits) and not (uses_point and has_one_separator):
        spellings.append(digits.replace(".", "").replace(",", "."))
    if has_one_separator and not (uses_point and spellings):
        spellings.append(digits.replace(",", "."))
    values = tuple(map(Decimal, spellings))
    parts = tuple(map(Decimal, _SEPARATOR.split(digits)))
    if not values:
        return Numeral(start, end, (digits,), parts)
    may_be_list = uses_point and "," in digits and not _COMMA_GROUPS.fullmatch(digits)
    return Numeral(start, end, values, parts if may_be_list else (), _last_digit(values[0]))


def _in_kanji(match: re.Match[str], language: str) -> Iterator[Numeral]:
    start, end = match.span()
    if simple := _DIGITS_WITH_UNITS.fullmatch(match[0]):
        # kanjize would multiply in floating point.
        number = _in_digits(simple[1], start, end, language)
        yield _scaled(number, kanji_value(f"1{simple[2]}") or Decimal(1))
        return
    has_digits = any(map(str.isdecimal, match[0]))
    if language == "ja" and not has_digits and not is_japanese_numeral(match.string, start, end):
        return
    value = kanji_value(match[0])
    if value is None:
        for digits in re.finditer(_DIGITS, match[0]):
            yield _in_digits(digits[0], start + digits.start(), start + digits.end(), language)
        return
    # Without a dictionary, a numeral cannot be told from a part of a word.
    is_vague = (language != "ja" and not has_digits) or match.string[start - 1 : start] in ("数", "何")
    step = _last_digit(value.normalize()) if value > 10_000 else Decimal(1)
    yield Numeral(start, end, (value,), step=step, is_vague=is_vague)


def _in_words(text: str, language: str) -> Iterator[Numeral]:
    for start, end, value, is_ordinal in word_numerals(text, language):
        is_bare_scale = _scale_word(text[start:end], language) and text[max(start - 2, 0) : start].lower() != "a "
        is_vague = bool(is_bare_scale) or value in (0, 1) or (is_ordinal and value == 2)
        step = _last_digit(value.normalize()) if value >= 10**6 or value != int(value) else Decimal(1)
        yield Numeral(start, end, (value,), step=step, is_vague=is_vague)


def _scale_word(word: str, language: str) -> int | None:
    """Return the factor of a word such as `million` or `bn`."""
    value = word_value(word, language)
    if value in (10**2, 10**3, 10**6, 10**9, 10**12):
        return int(value or 0)
    return _SCALES.get(word.lower())


def _with_scale(number: Numeral, text: str, language: str) -> Numeral:
    """Extend a number over the scale word that follows it."""
    following = _NEXT_WORD.match(text, number.end)
    value = number.readings[0]
    if following is None or isinstance(value, str):
        return number
    if following["half"]:
        number = Numeral(number.start, following.end("half"), (value + Decimal("0.5"),), step=Decimal("0.1"))
    word = following["word"] or ""
    if scale := _scale_word(word, language):
        return _scaled(number._replace(end=following.end()), Decimal(scale))
    if scale := _AMBIGUOUS_SCALES.get(word.lower()):
        scaled = _scaled(number, Decimal(scale))
        return scaled._replace(readings=(*scaled.readings, *number.readings))
    return number


def _scaled(number: Numeral, scale: Decimal) -> Numeral:
    values = [reading for reading in number.readings if isinstance(reading, Decimal)]
    if not values:
        return number
    readings = tuple(value * scale for value in values)
    return Numeral(number.start, number.end, readings, step=number.step * scale, coefficient=values[0])


def _with_context(number: Numeral, text: str) -> Numeral:
    """Add the readings that a number has from the words around it, and note whether it is approximate."""
    value = number.readings[0]
    if isinstance(value, str):
        return number
    more = list(dates.number_readings(value, text, number.start, number.end))
    if text.startswith("割", number.end):
        more.append(f"percent {(value * 10).normalize():f}")
    elif _PERCENT.match(text, number.end):
        more.append(f"percent {value.normalize():f}")
    if value in (0, 1) and (following := _NEXT_WORD.match(text, number.end)) and following["word"]:
        more.append(f"{int(value)} {following['word'].lower()}")
    about = _ABOUT_BEFORE.search(text, max(number.start - len("around $"), 0), number.start)
    is_approximate = bool(about or _ABOUT_AFTER.match(text, number.end))
    return number._replace(readings=(*number.readings, *more), is_approximate=is_approximate)


def _as_start_of_range(first: Numeral, last: Numeral) -> Numeral:
    """Give the 5 of `5 to 6 million` the reading 5,000,000 too."""
    value = last.readings[0]
    if first.coefficient is not None or not last.coefficient or isinstance(value, str):
        return first
    return first._replace(readings=(*first.readings, *_scaled(first, value / last.coefficient).readings))


def _last_digit(value: Decimal) -> Decimal:
    """Return the value of the last digit that is written: 0.01 for 1.50."""
    return Decimal(1).scaleb(int(value.as_tuple().exponent))
