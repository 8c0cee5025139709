"""Proposes spans from the encoder's states, so that the decoder can score all their templates in one pass."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from templates.ner.examples import NerExample
from templates.ner.spans import Place
from templates.ner.window_spans import WindowSpans
from templates.scoring.device import to_device


class SpanProposer(Protocol):
    """A part of a model that scores every span and label at once. The model holds it as `span_proposer`.

    Its methods take (rows, tokens, width) states, a (rows, tokens) mask of the tokens that are not padding, and
    (spans, 4) candidates: the row, the first token, the last token and the number of words.
    """

    labels: list[str]

    def log_probs(self, states: Tensor, is_token: Tensor, spans: Tensor) -> Tensor:
        """Return (spans, labels): the log-probability that a span is an entity with each label."""

    def span_loss(self, states: Tensor, is_token: Tensor, spans: Tensor, targets: Tensor, unmarked: float) -> Tensor:
        """Return the summed loss. `WindowSpans.targets` explains the targets."""


def proposer_of(model: Any) -> SpanProposer | None:
    """Return the model's proposer, if it has one."""
    return getattr(model, "span_proposer", None)


class Proposal(NamedTuple):
    """A span that may be an entity, with the proposer's probability of each of its labels."""

    window: int
    place: Place
    by_label: dict[str, float]


class Proposals:
    """The proposer's view of one batch of windows.

    Args:
        proposer: the model's proposer.
        examples: the windows.
        states: (windows, tokens, width), the encoder's states.
        is_token: (windows, tokens), false for padding.
        max_words: the most words that a span has.
        opening: the number of special tokens before a window.
    """

    def __init__(
        self,
        proposer: SpanProposer,
        examples: Sequence[NerExample],
        states: Tensor,
        is_token: Tensor,
        max_words: int,
        opening: int,
    ) -> None:
        self._proposer = proposer
        self._examples = examples
        self._candidates = [WindowSpans(example, max_words) for example in examples]
        counts = [len(spans.words) for spans in self._candidates]
        self._windows = np.repeat(np.arange(len(examples)), counts)
        self._words = np.concatenate([spans.words for spans in self._candidates])
        self._firsts = np.cumsum(counts) - counts  # the index of each window's first candidate
        tokens = np.concatenate([spans.tokens(opening) for spans in self._candidates])
        self._inputs = (states, is_token, to_device(np.column_stack([self._windows, tokens]), states.device))

    def likely(self, floor: float) -> list[Proposal]:
        """Return the spans whose probability is at least `floor`, and the dictionary's names."""
        probabilities = self._probabilities()
        is_proposed = probabilities.sum(axis=1) >= floor
        for example, spans, first in zip(self._examples, self._candidates, self._firsts, strict=True):
            for name in example.known:
                is_proposed[first + np.flatnonzero(spans.equal_to(name))] = True
        indexes = np.flatnonzero(is_proposed)
        by_label = (dict(zip(self._proposer.labels, row, strict=True)) for row in probabilities[indexes].tolist())
        return list(map(Proposal, self._windows[indexes].tolist(), self._places(indexes), by_label))

    def ranked(self, count: int) -> list[list[Place]]:
        """Return the `count` likeliest spans of each window, best first."""
        order = np.lexsort((-self._probabilities().sum(axis=1), self._windows))
        return [list(self._places(own[:count])) for own in np.split(order, self._firsts[1:])]

    def loss(self, unmarked: float) -> Tensor:
        """Return the proposer's summed loss on the windows' gold entities."""
        pairs = zip(self._candidates, self._examples, strict=True)
        targets = np.concatenate([spans.targets(example.gold_spans, self._proposer.labels) for spans, example in pairs])
        return self._proposer.span_loss(*self._inputs, to_device(targets, self._inputs[0].device), unmarked)

    def _probabilities(self) -> np.ndarray:
        states, is_token, spans = self._inputs
        return self._proposer.log_probs(states.detach(), is_token, spans).detach().exp().cpu().numpy()

    def _places(self, indexes: np.ndarray) -> Iterator[Place]:
        return (Place(first, last + 1) for first, last in self._words[indexes].tolist())
