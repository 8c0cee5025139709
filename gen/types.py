"""What passes between the parts: a row's neighbours, the model's input, and what the model made of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar, get_args

if TYPE_CHECKING:
    import numpy as np

RowT = TypeVar("RowT")
PredictionT = TypeVar("PredictionT")

Metrics = dict[str, Any]  # a JSON object, printed as it is
Loss = Any  # a scalar that the trainer can differentiate. A task only passes it on
RowWarning = Literal["blank", "truncated", "unsupported", "unreadable"]
Stage = Literal["model", "cheap_scorer", "rule"]  # what decided a row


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


class Exchange(NamedTuple):
    """An input with its answer, which a decoder-only model is shown as two turns of a conversation."""

    source: str
    target: str


class Conversation(NamedTuple):
    """The messages of a chat, up to the one that the model answers."""

    system: str
    earlier: Sequence[Exchange]
    last: str

    @classmethod
    def of(cls, messages: Sequence[Mapping[str, str]]) -> Conversation:
        """Arrange messages with a `role` and a `content`, of which the user's is the last. A run of one role is joined.

        >>> Conversation.of([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}])
        Conversation(system='Be brief.', earlier=[], last='Hi')
        """
        system = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
        turns = [message for message in messages if message["role"] != "system"]
        runs = groupby(turns, key=lambda message: message["role"])
        texts = ["\n\n".join(message["content"] for message in run) for _, run in runs]
        if turns[0]["role"] == "assistant":  # a greeting
            texts.insert(0, "")
        return cls(system, list(map(Exchange, texts[:-1:2], texts[1::2])), texts[-1])


class Prompt(NamedTuple):
    """The model's input as text.

    Args:
        source: the input. It is truncated to `lengths.source` tokens.
        examples: retrieved targets, which follow the source and have a token budget of their own.
        rows: retrieved rows, nearest first. With `retrieval.show: rows` they replace `examples`.
        conversation: the same input as `source`, as messages. A decoder-only model reads it in place of `source`.

    Example:
        >>> Prompt("Coffee prices rose.", ["tea prices fall"]).source
        'Coffee prices rose.'
    """

    source: str
    examples: Sequence[str] = ()
    rows: Sequence[Exchange] = ()
    conversation: Conversation | None = None


class TargetExample(NamedTuple):
    """A training example as token ids."""

    source: list[int]
    target: list[int]
    other: list[int] | None = None  # a second target, which names a position. Only a model that points learns it
    second: int = 0  # for a model with a head: the position at which the second text of a pair starts


class HeadInput(NamedTuple):
    """What an encoder with a head reads."""

    ids: list[int]
    second: int = 0  # the position at which the second text of a pair starts
    spans: np.ndarray | None = None  # (spans, 3): the first token, the last token and the number of words


class HeadExample(NamedTuple):
    """An input with its targets. Each head says what the targets are."""

    source: HeadInput
    target: Sequence[int] | np.ndarray


class Hypothesis(NamedTuple):
    """A generated text. Its score is its log-probability over its length to the power `decoding.length_penalty`."""

    text: str
    score: float
    has_ended: bool = True  # and was not stopped at the limit
    tokens: int = 1
    length_penalty: float = 1

    @property
    def mean_log_prob(self) -> float:
        """The mean log-probability of a token, whatever the length penalty."""
        return float(self.score * self.tokens ** (self.length_penalty - 1))


class Decision(NamedTuple):
    """How a yes-or-no question about a row was decided. The answer is yes if `probability` is above `threshold`."""

    probability: float
    threshold: float
    decided_by: Stage = "model"


@dataclass(frozen=True)
class Outcome(Generic[PredictionT]):
    """The result of predicting one row.

    Args:
        prediction: what is written as the row's `prediction`.
        model_input: the text that the model saw. `gen generate --explain` shows it.
        evidence: the model's raw scores, from which the task can decide again with another threshold.
        warnings: the problems of this row, which are written as its `warnings`.
        alternatives: generated texts, best first.
        confidence: the estimated quality of the prediction, from 0 to 1.
        needs_review: whether a person should check the prediction. It is None unless the config asks for review.
        decision: how it was decided that a pair matches, or that a question has no answer.

    Example:
        >>> Outcome("oil prices rise", "Oil prices rose", warnings=frozenset({"truncated"})).listed_warnings()
        ['truncated']
    """

    prediction: PredictionT
    model_input: str
    evidence: Any = None
    warnings: Set[RowWarning] = frozenset()
    alternatives: Sequence[Hypothesis] = ()
    confidence: float | None = None
    needs_review: bool | None = None
    decision: Decision | None = None

    def listed_warnings(self) -> list[RowWarning]:
        """Return the warnings in the fixed order in which they are shown."""
        return [warning for warning in get_args(RowWarning) if warning in self.warnings]

    def with_warnings(self, warnings: Iterable[RowWarning]) -> Outcome[PredictionT]:
        """Return a copy that also has these warnings."""
        return replace(self, warnings=frozenset({*self.warnings, *warnings}))


def truncation_warning(was_truncated: bool) -> frozenset[RowWarning]:
    """Return the warnings for a row whose input was, or was not, truncated."""
    return frozenset({"truncated"}) if was_truncated else frozenset()
