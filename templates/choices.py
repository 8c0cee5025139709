"""Writing a template as a row of choices, each among the few tokens that could stand there.

    start     Does an entity start with this token? Each is weighed against the end of the text, on its own.
    go on     Which token of the sentence or the template comes next?
    fork      Which way, where endings part: "is a" or "is not", "person" or "location"?

No choice needs the whole vocabulary, and a token that leaves no choice costs nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from templates.decoder import Decoder
from templates.endings import Endings
from templates.forest import Prefix, Tokens
from templates.spans import Spans


class Choice(NamedTuple):
    prefix: Prefix
    options: Sequence[int]


class Choices:
    """For one group of windows and one template set."""

    def __init__(self, decoder: Decoder, spans: Sequence[Spans], endings: Endings) -> None:
        self.decoder, self.spans, self.endings = decoder, spans, endings
        self.first_tokens = [list(candidates.next_tokens[()]) for candidates in spans]
        self._vocabularies = [sorted(endings.deciding_tokens.union(*each.window.tokens)) for each in spans]

    def start_logits(self) -> Tensor:
        """(windows, first tokens): the log-odds that an entity starts with the token; minus infinity as padding."""
        prefixes = [self.endings.prefix(window) for window in range(len(self.spans))]
        logits = self.decoder.logits(prefixes, [[self.endings.end, *tokens] for tokens in self.first_tokens])
        return logits[:, 1:] - logits[:, :1]

    def go_on(self, window: int, read: Tokens) -> Choice:
        return Choice(self.endings.prefix(window, read), self._vocabularies[window])

    def fork(self, window: int, span: Tokens, read: Tokens) -> Choice:
        return Choice(self.endings.prefix(window, span + read), self.endings.options[read])

    def log_probs(self, choices: Sequence[Choice]) -> Tensor:
        """(choices, options)"""
        prefixes, options = zip(*choices, strict=True)
        return self.decoder.logits(prefixes, options).log_softmax(dim=1)

    def by_token(self, choices: Sequence[Choice]) -> list[dict[int, float]]:
        rows = self.log_probs(choices).tolist() if choices else []
        return [dict(zip(choice.options, row, strict=False)) for choice, row in zip(choices, rows, strict=True)]
