"""What passes between the parts: a row's neighbours, the model's input, and what the model made of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

RowT = TypeVar("RowT")
PredictionT = TypeVar("PredictionT")

Metrics = dict[str, Any]  # a JSON object, printed as it is


class Retrieved(NamedTuple):
    """A row of the corpus that was found for another."""

    row: int | str  # a string is the id of a document in an index that gen did not make
    target: str
    score: float
    source: str = ""
    label: str | None = None


@dataclass(frozen=True)
class Item(Generic[RowT]):
    """A row with its neighbours."""

    row: RowT
    neighbours: Sequence[Retrieved] = ()

    def nearest(self, k: int) -> Item[RowT]:
        return Item(self.row, self.neighbours[:k])


class Prompt(NamedTuple):
    """Model input as text. The source and the examples each have a budget of tokens."""

    source: str
    examples: Sequence[str] = ()


class Hypothesis(NamedTuple):
    """A generated text. Its score is its log-probability over its length to the power `decoding.length_penalty`."""

    text: str
    score: float
    has_ended: bool = True  # and was not stopped at the limit


@dataclass(frozen=True)
class Outcome(Generic[PredictionT]):
    """A prediction, with the text that the model saw."""

    prediction: PredictionT
    model_input: str
    evidence: Any = None  # from which a task can decide again under other settings
    is_unreadable: bool = False
    alternatives: Sequence[Hypothesis] = ()
