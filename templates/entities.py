"""What the recognizer finds and learns from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Entity:
    """`text` is the slice from `start` to `end` of the text that was given. `score` runs from 0 to 1."""

    start: int
    end: int
    text: str
    label: str
    score: float


class Mark(NamedTuple):
    """A gold entity, by its character offsets."""

    start: int
    end: int
    label: str


def overlapping(stretches: Iterable[tuple[int, int]], marks: Iterable[Mark]) -> Iterator[list[Mark]]:
    """For each stretch of a text, the entities that touch it. The stretches must come in the order of their starts.

    >>> [len(each) for each in overlapping([(0, 4), (2, 9), (9, 12)], [Mark(3, 6, "PER"), Mark(7, 9, "LOC")])]
    [1, 2, 0]
    """
    ahead, reached = sorted(marks, reverse=True), list[Mark]()
    for start, end in stretches:
        while ahead and ahead[-1].start < end:
            reached.append(ahead.pop())
        reached = [mark for mark in reached if start < mark.end]
        yield [mark for mark in reached if mark.start < end]
