"""Tells the occurrences of an answer apart, if a window has its text more than once.

A model that can point gives the position at its first step. Any other model continues after the answer's end, and
writes the tokens that come before the occurrence.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gen.tasks.qa.windows import QuestionWindow

_MOST_BEFORE = 32  # tokens


class Locator(NamedTuple):
    """Holds the tokens that stand for one occurrence."""

    read: list[int]  # are given to the decoder, after its opening tokens
    written: list[int]  # are then scored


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
    return [Locator([*answer, end], [*tokens, end]) for tokens in before]
