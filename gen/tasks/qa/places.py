"""Which place is meant, where a window has an answer's text more than once.

A model that points gives the position at its first step. Any other goes on after the answer's end, and writes the
tokens that stand before the place.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gen.tasks.qa.windows import QuestionWindow
from templates.scoring.tree import Points

_MOST_BEFORE = 32  # tokens


class Locator(NamedTuple):
    read: list[int]  # by the decoder, after its opening
    written: list[int]


def locators(
    model: Any, window: QuestionWindow, answer: Sequence[int], starts: Sequence[int], end: int
) -> list[Locator]:
    """One for each place of the answer's tokens, by the character at which it starts."""
    positions = list(map(window.position, starts))
    if isinstance(model, Points):
        return [Locator([], [model.first_place + position]) for position in positions]
    for count in range(1, _MOST_BEFORE + 1):
        before = [tuple(window.ids[max(position - count, 0) : position]) for position in positions]
        if len(set(before)) == len(set(positions)):
            break
    return [Locator([*answer, end], [*each, end]) for each in before]
