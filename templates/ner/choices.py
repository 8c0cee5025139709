"""Treats writing a template as a series of choices, each among the few tokens that could come next.

    start     Does an entity start with this token? Each is weighed against the end of the text, on its own.
    go on     Which token of the sentence or the template comes next?
    branch    Which way, where suffixes part: "is a" or "is not", "person" or "location"?

No choice needs the whole vocabulary, and a token that leaves no choice costs nothing.
"""

from collections.abc import Iterator, Sequence
from math import exp
from typing import Any, NamedTuple, Protocol

import numpy as np

from templates.ner.spans import CandidateSpans
from templates.ner.suffixes import Suffixes
from templates.scoring.paths import Prefix, as_array
from templates.text.tokens import Tokens


class ChoiceDecoder(Protocol):
    """Lists the parts of a `PrefixDecoder` that choices use. For a search, arrays may stand in for tensors."""

    paths_at_once: int

    def log_probs(self, prefixes: Sequence[Prefix], tokens: Sequence[int]) -> Any: ...

    def path_log_probs(self, paths: Sequence[Prefix]) -> Any: ...

    def logits(self, prefixes: Sequence[Prefix], options: Sequence[Sequence[int]]) -> Any: ...


class TokenChoice(NamedTuple):
    """Holds a prefix, and the tokens that may follow it."""

    prefix: Prefix
    options: Sequence[int]


class Choices:
    """Builds and scores the choices of one group of windows under one template set."""

    def __init__(self, decoder: ChoiceDecoder, spans: Sequence[CandidateSpans], suffixes: Suffixes) -> None:
        self.decoder = decoder
        self.spans = spans
        self.suffixes = suffixes
        self._vocabularies: dict[int, list[int]] = {}

    def start(self, window: int) -> TokenChoice:
        """Return a window's first choice. Its options are the end token, and then the candidates' first tokens."""
        return TokenChoice(self.suffixes.prefix(window), [self.suffixes.end, *self.spans[window].first_tokens])

    def start_odds(self) -> list[dict[int, float]]:
        """Return for each window the log-odds that an entity starts with each of its tokens."""
        rows = self.logits(list(map(self.start, range(len(self.spans))))).tolist()
        return [
            {token: logit - end for token, logit in zip(spans.first_tokens, logits, strict=False)}
            for spans, (end, *logits) in zip(self.spans, rows, strict=True)
        ]

    def go_on(self, window: int, read: Tokens) -> TokenChoice:
        """Return the choice of the token after `read`. A model that points may take only the next position.

        The tokens of the suffixes are options too, since the span may end here.
        """
        spans = self.spans[window]
        if window not in self._vocabularies:
            self._vocabularies[window] = sorted(
                self.suffixes.deciding_tokens.union(*() if spans.points else spans.tokens)
            )
        following = spans.next_tokens(read) if spans.points else ()
        return TokenChoice(self.suffixes.prefix(window, read), [*self._vocabularies[window], *following])

    def branch_point(self, window: int, span: Tokens, read: Tokens) -> TokenChoice:
        """Return the choice between the suffixes that start with `read`, after a span."""
        return TokenChoice(self.suffixes.prefix(window, span + read), self.suffixes.options[read])

    def branch_points(self, window: int, name: Tokens) -> list[TokenChoice]:
        """Return the choices after a span's name that decide its label."""
        return [self.branch_point(window, name, read) for read in self.suffixes.options]

    def label_probabilities(self, rows: Iterator[dict[int, float]]) -> dict[str, float]:
        """Take one span's `branch_points` from the rows of `by_token`, and return the probability of each label.

        They add up to the probability that the span is an entity.
        """
        after = {read: next(rows) for read in self.suffixes.options}
        return {
            label: exp(sum(after[tokens[:point]][tokens[point]] for point in points))
            for label, tokens, _, points in self.suffixes.all
            if label is not None
        }

    def end_probability(self, log_probs: dict[int, float]) -> float:
        """Return the probability that a span ends, given the row of its last `go_on`."""
        return sum(exp(log_probs[token]) for token in self.suffixes.first_tokens)

    def logits(self, choices: Sequence[TokenChoice]) -> Any:
        """Return (choices, options), padded with minus infinity."""
        prefixes, options = zip(*choices, strict=True)
        return self.decoder.logits(prefixes, options)

    def by_token(self, choices: Sequence[TokenChoice]) -> list[dict[int, float]]:
        """Return for each choice the log-probability of each of its options."""
        if not choices:
            return []
        logits = as_array(self.logits(choices))
        shifted = logits - logits.max(axis=1, keepdims=True)
        rows = (shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))).tolist()
        return [dict(zip(choice.options, row, strict=False)) for choice, row in zip(choices, rows, strict=True)]
