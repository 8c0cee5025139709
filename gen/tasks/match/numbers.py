"""How close the numbers in two records are. To a model, 399.0 and 401.5 are only different subwords."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from gen.entries import Entry

_QUANTITY = re.compile(r"([^\w.-]{0,2})(-?\d+(?:,\d{3})*(?:\.\d+)?)(\D{0,4})")  # with $ or a unit
_MULTIPLIER = re.compile(r"k|m|mm|mn|b|bn|%|[千万億兆].*")
_LEAST_RATIOS = {"the same": 1, "similar": 0.75, "different": 0.5}


def compared_numbers(first: Entry, second: Entry) -> Iterator[str]:
    """A sentence for each field that is a number in both records, unless their units differ.

    >>> list(compared_numbers({"price": "$1,200", "disk": "2 GB"}, {"price": "995.5", "disk": "2 TB"}))
    ['The price is similar.']
    """
    others = _quantities(second)
    for name, (number, unit) in _quantities(first).items():
        if name in others and _agree(unit, others[name][1]):
            yield f"The {name} is {_closeness(number, others[name][0])}."


def _quantities(entry: Entry) -> dict[str, tuple[Decimal, str]]:
    fields = {} if isinstance(entry, str) else entry
    found = {name: _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text)) for name, text in fields.items()}
    return {
        name: (Decimal(each[2].replace(",", "")), (each[1] + each[3]).strip(" .").casefold())
        for name, each in found.items()
        if each
    }


def _agree(unit: str, other: str) -> bool:
    """A bare number takes the other's unit, but 5 is not 5k."""
    return unit == other or (not (unit and other) and not _MULTIPLIER.fullmatch(unit + other))


def _closeness(one: Decimal, other: Decimal) -> str:
    smaller, larger = sorted([one, other], key=abs)
    ratio = smaller / larger if larger else 1
    return next((word for word, least in _LEAST_RATIOS.items() if ratio >= least), "very different")
