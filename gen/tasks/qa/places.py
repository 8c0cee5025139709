"""Which place is meant, where a window has an answer's text more than once.

A model that points gives the position at its first step. Any other goes on after the answer's end, and writes the
tokens that stand before the place.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gen.tasks.qa.windows import QuestionWindow

_MOST_BEFORE = 32  # tokens


class Locator(NamedTuple):
    read: list[int]  # by the decoder, after its opening
    written: list[int]


def locators(
    first_place: int | None, window: QuestionWindow, answer: Sequence[int], starts: Sequence[int], end: int
) -> list[Locator]:
    """Return a locator for each of the `starts` of an answer. `first_place` is None unless the model can point."""
    positions = list(map(window.position, starts))
    if first_place is not None:
        return [Locator([], [first_place + position]) for position in positions]
    for count in range(1, _MOST_BEFORE + 1):
        before = [tuple(window.ids[max(position - count, 0) : position]) for position in positions]
        if len(set(before)) == len(set(positions)):
            break
    return [Locator([*answer, end], [*each, end]) for each in before]
