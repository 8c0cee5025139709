"""The errors of a prediction, by kind."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from templates.entities import Mark, overlapping

KINDS = {
    "Wrong label": "The span is right.",
    "Wrong boundary": "It overlaps a gold entity of the same label.",
    "Wrong label and boundary": "It overlaps a gold entity of another label.",
    "Spurious": "It overlaps no gold entity that was missed.",
    "Missed": "No wrong prediction overlaps it.",
}
_LABEL, _BOUNDARY, _BOTH, _SPURIOUS, _MISSED = KINDS


class Mistake(NamedTuple):
    kind: str
    gold: list[Mark]
    predicted: list[Mark]


def mistakes(gold: Sequence[Mark], predicted: Sequence[Mark]) -> Iterator[Mistake]:
    """One for each wrong prediction, and one for each missed entity that none of those explains."""
    missed, explained = sorted(set(gold) - set(predicted)), set[Mark]()
    spurious = sorted(set(predicted) - set(gold))
    for wrong, touched in zip(spurious, overlapping((mark[:2] for mark in spurious), missed), strict=True):
        explained.update(touched)
        yield Mistake(_kind(wrong, touched), touched, [wrong])
    yield from (Mistake(_MISSED, [mark], []) for mark in missed if mark not in explained)


def _kind(wrong: Mark, touched: Sequence[Mark]) -> str:
    if any(mark[:2] == wrong[:2] for mark in touched):
        return _LABEL
    if any(mark.label == wrong.label for mark in touched):
        return _BOUNDARY
    return _BOTH if touched else _SPURIOUS
