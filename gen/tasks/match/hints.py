"""Writes hints: facts about a pair that are easy to compute and hard for a model to see.

A trained model has learned these exact texts, so they must not change. That is why they do not use the similar
measures of `gen.linkage.evidence`, which drop punctuation, ignore units and read only the start of a value.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal

from rapidfuzz.distance import Indel, LCSseq, Levenshtein

from gen.io.entries import Entry
from gen.linkage.sounds import consonants, romanised
from gen.tasks.match.config import MatchConfig
from templates.text.tokens import Encoding

_MAX_SHARED_SUBWORDS = 16  # subwords in the hint
_MAX_COMPARED_LENGTH = 10_000  # characters of each side
_TOP_GRADE = 5  # each grade is a token whose meaning has to be learned, so there are few
_QUANTITY = re.compile(r"([^\w.-]{0,2})(-?\d+(?:,\d{3})*(?:\.\d+)?)(\D{0,4})")  # with $ or a unit
_MULTIPLIER = re.compile(r"k|m|mm|mn|b|bn|%|[千万億兆].*")
_MIN_RATIOS = {"the same": 1, "similar": 0.75, "different": 0.5}


def hints(
    entries: Sequence[Entry],
    texts: Sequence[str],
    encodings: Sequence[Encoding],
    unknown: int | None,
    config: MatchConfig,
) -> Iterator[str]:
    """Yield the hints that the config asks for. `texts` are the two entries as the model reads them."""
    # Distances take time with the product of two lengths.
    sides = [text[:_MAX_COMPARED_LENGTH] for text in texts]
    wanted = config.match.hints
    if "edit_distance" in wanted:
        first, second = map(str.casefold, sides)
        yield f"Edits: {Levenshtein.distance(first, second)} of {max(len(first), len(second))}."
    if "shared_subwords" in wanted:
        known = set(encodings[1].ids) - {unknown}
        tokens = zip(encodings[0].ids, encodings[0].offsets, strict=True)
        pieces = dict.fromkeys(sides[0][start:end].strip() for token, (start, end) in tokens if token in known)
        shared = [piece for piece in pieces if piece.isalnum() or len(piece) > 1]
        yield f"Shared: {' '.join(shared[:_MAX_SHARED_SUBWORDS]) or 'none'}."
    if "abbreviation" in wanted:
        plain = (unicodedata.normalize("NFKC", side).casefold() for side in sides)
        yield f"Short {_subsequence_grade(*plain)}"
    if "sound" in wanted:
        first, second = (romanised(side, config.language) for side in sides)
        one = consonants(first)
        other = consonants(second)
        alike = int(_TOP_GRADE * Indel.normalized_similarity(one, other)) if one and other else 0
        start = "same" if first and first[0] == second[:1] else "other"
        yield f"Sound {_subsequence_grade(first, second)} {alike} {start}"
    if "numbers" in wanted:
        yield from compared_numbers(*entries)


def _subsequence_grade(first: str, second: str) -> int:
    """Grade from 0 to 5 how much of the shorter text occurs in the longer, in order.

    >>> [_subsequence_grade(*pair) for pair in [("日特塗", "日本特殊塗料"), ("日本製粉", "日本公庫"), ("", "a")]]
    [5, 2, 0]
    """
    return _TOP_GRADE * LCSseq.similarity(first, second) // max(min(len(first), len(second)), 1)


def compared_numbers(first: Entry, second: Entry) -> Iterator[str]:
    """Yield a sentence for each field that is a number in both records, unless their units differ.

    >>> list(compared_numbers({"price": "$1,200", "disk": "2 GB"}, {"price": "995.5", "disk": "2 TB"}))
    ['The price is similar.']
    """
    others = _quantities(second)
    for name, (number, unit) in _quantities(first).items():
        if name in others and _are_comparable(unit, others[name][1]):
            yield f"The {name} is {_closeness(number, others[name][0])}."


def _quantities(entry: Entry) -> dict[str, tuple[Decimal, str]]:
    """Return the number and the unit of each field that holds a quantity."""
    fields = {} if isinstance(entry, str) else entry
    found = {name: _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text)) for name, text in fields.items()}
    return {
        name: (Decimal(match[2].replace(",", "")), (match[1] + match[3]).strip(" .").casefold())
        for name, match in found.items()
        if match
    }


def _are_comparable(unit: str, other: str) -> bool:
    """Return whether two units can be compared. A bare number takes the other's unit, but 5 is not 5k."""
    return unit == other or (not (unit and other) and not _MULTIPLIER.fullmatch(unit + other))


def _closeness(one: Decimal, other: Decimal) -> str:
    smaller, larger = sorted([one, other], key=abs)
    ratio = smaller / larger if larger else 1
    return next((word for word, least in _MIN_RATIOS.items() if ratio >= least), "very different")
