"""The paper's search: every span in every template, scored over the whole vocabulary."""

from collections.abc import Iterator
from itertools import islice
from math import exp

from templates.choices import Choices
from templates.scorer import path_log_probs
from templates.selection import Verdict
from templates.settings import Settings

_TEMPLATES_AT_ONCE = 512


def exhaustive_search(choices: Choices, settings: Settings) -> Iterator[Verdict]:
    endings = choices.endings
    queue = ((window, tokens) for window, spans in enumerate(choices.spans) for tokens in sorted(spans.places))
    while chunk := list(islice(queue, max(_TEMPLATES_AT_ONCE // len(endings.all), 1))):
        paths = [endings.prefix(window, tokens + ending.tokens) for window, tokens in chunk for ending in endings.all]
        log_probs = iter(path_log_probs(choices.decoder, paths).tolist())
        for window, tokens in chunk:
            shared = len(endings.prefix(window, tokens)) - 2
            scores = {
                ending.label: sum(islice(log_probs, shared + len(ending.tokens)))
                / (shared + ending.length if settings.normalize else 1)
                for ending in endings.all
            }
            if (label := max(scores, key=scores.__getitem__)) is not None:
                yield Verdict(window, tokens, label, exp(scores[label]))
