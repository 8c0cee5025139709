"""What the recognizer finds and learns from."""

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
