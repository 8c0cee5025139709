"""Recognizes months, weekdays, years and hours, which have several spellings."""

import re
from collections.abc import Iterator
from decimal import Decimal

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_SHORTEST_ABBREVIATION = 3
_NAMES = {
    name[:length]: f"{kind} {number}"
    for kind, names in (("month", _MONTHS), ("weekday", _WEEKDAYS))
    for number, name in enumerate(names.split(), start=1)
    for length in (_SHORTEST_ABBREVIATION, _SHORTEST_ABBREVIATION + 1, len(name))
}
_NOT_ABBREVIATIONS = ("marc", "augu", "octo", "nove", "dece", "frid", "satu", "sund", "mond")
_YEAR_BEFORE_ERA = {"明治": 1867, "大正": 1911, "昭和": 1925, "平成": 1988, "令和": 2018}
_NUMERIC_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{2,4}|\b\d\d?/\d\d?\b")
_DATE_LENGTH = len("2024-12-31")
_AFTERNOON = re.compile(r"(?::\d\d)? ?p\.?m\b", re.IGNORECASE)
_BEFORE_SHORT_YEAR = re.compile(r"(?:['’]|FY ?|\d\d[-/、〜])\Z", re.IGNORECASE)


def name_reading(word: str) -> str | None:
    """Return what the English name of a month or a weekday stands for.

    >>> name_reading("sept"), name_reading("friday"), name_reading("marc")
    ('month 9', 'weekday 5', None)
    """
    return None if word in _NOT_ABBREVIATIONS else _NAMES.get(word)


def is_year(value: Decimal) -> bool:
    """Tell whether a number is likely to be a year."""
    return 1900 <= value < 2100 and value == int(value)


def number_readings(value: Decimal, text: str, start: int, end: int) -> Iterator[Decimal | str]:
    """Yield what else the number at a span means as part of a date or a time.

    >>> list(number_readings(Decimal(6), "令和6年", 2, 3)), list(number_readings(Decimal(3), "3月", 0, 1))
    ([Decimal('2024')], ['month 3'])
    """
    if not 0 <= value < 100 or value != int(value):
        return
    before = text[max(start - 3, 0) : start]
    if before[-2:] in _YEAR_BEFORE_ERA:
        yield _YEAR_BEFORE_ERA[before[-2:]] + value
    elif end - start == 2 and (text.startswith(("年", "s"), end) or _BEFORE_SHORT_YEAR.search(before)):
        yield 1900 + value
        yield 2000 + value
    if 1 <= value <= 12:
        if text.startswith("月", end) or _is_in_numeric_date(text, start, end):
            yield f"month {int(value)}"
        if before.endswith("午後") or _AFTERNOON.match(text, end):
            yield value + 12


def _is_in_numeric_date(text: str, start: int, end: int) -> bool:
    dates = _NUMERIC_DATE.finditer(text, max(start - _DATE_LENGTH, 0), end + _DATE_LENGTH)
    return any(date.start() <= start and end <= date.end() for date in dates)
