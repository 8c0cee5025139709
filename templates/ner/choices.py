"""Writing a template as a row of choices, each among the few tokens that could stand there.

    start     Does an entity start with this token? Each is weighed against the end of the text, on its own.
    go on     Which token of the sentence or the template comes next?
    branch    Which way, where suffixes part: "is a" or "is not", "person" or "location"?

No choice needs the whole vocabulary, and a token that leaves no choice costs nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from templates.ner.spans import CandidateSpans
from templates.ner.suffixes import Suffixes
from templates.scoring.decoder import PrefixDecoder
from templates.scoring.trie import Prefix
from templates.text.tokens import Tokens


class TokenChoice(NamedTuple):
    prefix: Prefix
    options: Sequence[int]


class Choices:
    """The choices of one group of windows under one template set."""

    def __init__(self, decoder: PrefixDecoder, spans: Sequence[CandidateSpans], suffixes: Suffixes) -> None:
        self.decoder, self.spans, self.suffixes = decoder, spans, suffixes
        self.first_tokens = [list(candidates.next_tokens[()]) for candidates in spans]
        self._vocabularies = [
            sorted(suffixes.deciding_tokens.union(*() if each.points else each.tokens)) for each in spans
        ]

    def start_logits(self) -> Tensor:
        """(windows, first tokens): the log-odds that an entity starts with the token; minus infinity as padding."""
        prefixes = [self.suffixes.prefix(window) for window in range(len(self.spans))]
        logits = self.decoder.logits(prefixes, [[self.suffixes.end, *tokens] for tokens in self.first_tokens])
        return logits[:, 1:] - logits[:, :1]

    def go_on(self, window: int, read: Tokens) -> TokenChoice:
        """A model that points can only go on to the next place."""
        spans = self.spans[window]
        following = spans.next_tokens.get(read, ()) if spans.points else ()
        return TokenChoice(self.suffixes.prefix(window, read), [*self._vocabularies[window], *following])

    def branch_point(self, window: int, span: Tokens, read: Tokens) -> TokenChoice:
        return TokenChoice(self.suffixes.prefix(window, span + read), self.suffixes.options[read])

    def log_probs(self, choices: Sequence[TokenChoice]) -> Tensor:
        """(choices, options)"""
        prefixes, options = zip(*choices, strict=True)
        return self.decoder.logits(prefixes, options).log_softmax(dim=1)

    def by_token(self, choices: Sequence[TokenChoice]) -> list[dict[int, float]]:
        rows = self.log_probs(choices).tolist() if choices else []
        return [dict(zip(choice.options, row, strict=False)) for choice, row in zip(choices, rows, strict=True)]
