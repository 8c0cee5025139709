"""How close the numbers in two records are. To a model, 399.0 and 401.5 are only different subwords."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

_NUMBER_FIELD = re.compile(r"([^:]+): [^\w.-]{0,2}(-?\d+(?:,\d{3})*(?:\.\d+)?)\D{0,4}")  # with $ or a unit
_LEAST_RATIOS = {"the same": 1, "similar": 0.75, "different": 0.5}


def compared_numbers(first: str, second: str) -> Iterator[str]:
    """A sentence for each field that is a number in both records.

    >>> list(compared_numbers("name: Quill 2; price: $1,200; year: 2019", "name: Quill 3; price: 995.5"))
    ['The price is similar.']
    """
    others = _numbers(second)
    for name, number in _numbers(first).items():
        if name in others:
            yield f"The {name} is {_closeness(number, others[name])}."


def _numbers(record: str) -> dict[str, Decimal]:
    fields = map(_NUMBER_FIELD.fullmatch, unicodedata.normalize("NFKC", record).split("; "))
    return {field[1]: Decimal(field[2].replace(",", "")) for field in fields if field}


def _closeness(one: Decimal, other: Decimal) -> str:
    smaller, larger = sorted([one, other], key=abs)
    ratio = smaller / larger if larger else 1
    return next((word for word, least in _LEAST_RATIOS.items() if ratio >= least), "very different")
