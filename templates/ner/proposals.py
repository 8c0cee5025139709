"""Proposes spans from the encoder's states, so that the decoder can score all their templates in one pass."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from templates.ner.examples import NerExample
from templates.ner.spans import Place
from templates.ner.window_spans import WindowSpans
from templates.scoring.paths import as_array


class Proposal(NamedTuple):
    """A span that may be an entity, with the proposer's probability of each of its labels."""

    window: int
    place: Place
    by_label: dict[str, float]


class Proposals:
    """Holds the proposer's scores for all candidate spans of one batch of windows.

    Args:
        examples: the windows.
        max_words: the most words that a span has.
        opening: the number of special tokens before a window.
        labels: the proposer's labels.
        score: takes `spans`, and returns (spans, labels): the log-probability that each is an entity with each label.

    Attributes:
        spans: (spans, 4), the window, the first token, the last token and the number of words of every candidate.
    """

    def __init__(
        self,
        examples: Sequence[NerExample],
        max_words: int,
        opening: int,
        labels: Sequence[str],
        score: Callable[[np.ndarray], Any],
    ) -> None:
        self._examples = examples
        self._labels = labels
        self._candidates = [WindowSpans(example, max_words) for example in examples]
        counts = [len(spans.words) for spans in self._candidates]
        self._windows = np.repeat(np.arange(len(examples)), counts)
        self._words = np.concatenate([spans.words for spans in self._candidates])
        self._firsts = np.cumsum(counts) - counts  # the index of each window's first candidate
        tokens = np.concatenate([spans.tokens(opening) for spans in self._candidates])
        self.spans = np.column_stack([self._windows, tokens])
        self._probabilities = np.exp(as_array(score(self.spans)))

    def likely(self, floor: float) -> list[Proposal]:
        """Return the spans whose probability is at least `floor`, and the dictionary's names."""
        is_proposed = self._probabilities.sum(axis=1) >= floor
        for example, spans, first in zip(self._examples, self._candidates, self._firsts, strict=True):
            for name in example.known:
                is_proposed[first + np.flatnonzero(spans.equal_to(name))] = True
        indexes = np.flatnonzero(is_proposed)
        by_label = (dict(zip(self._labels, row, strict=True)) for row in self._probabilities[indexes].tolist())
        return list(map(Proposal, self._windows[indexes].tolist(), self._places(indexes), by_label))

    def ranked(self, count: int) -> list[list[Place]]:
        """Return the `count` likeliest spans of each window, best first."""
        order = np.lexsort((-self._probabilities.sum(axis=1), self._windows))
        return [list(self._places(own[:count])) for own in np.split(order, self._firsts[1:])]

    def targets(self) -> np.ndarray:
        """Return the `WindowSpans.targets` of all windows, one after another."""
        pairs = zip(self._candidates, self._examples, strict=True)
        return np.concatenate([spans.targets(example.gold_spans, self._labels) for spans, example in pairs])

    def _places(self, indexes: np.ndarray) -> Iterator[Place]:
        return (Place(first, last + 1) for first, last in self._words[indexes].tolist())
