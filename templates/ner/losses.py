"""What a model learns from a group of windows. Each loss is a sum over them."""

from collections.abc import Iterator, Sequence
from math import log
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from templates.ner.choices import Choices, TokenChoice
from templates.ner.examples import SpanLabels
from templates.ner.spans import Place
from templates.scoring.device import padded, to_device
from templates.scoring.trie import Prefix
from templates.text.tokens import Tokens

_FALSE_STARTS, _WORDS_PER_FALSE_START = 2, 16  # the likeliest of a window, and more in a long one
_RANDOM_STARTS = 0.5  # per window

Step = tuple[TokenChoice, int]  # with the token to choose


def choice_loss(choices: Choices, labels_of: Sequence[SpanLabels], unmarked: float, rng: Random) -> Tensor:
    """Teaches the choices that the fast search makes, on the entities and on the mistakes nearest to hand."""
    starts = choices.start_logits()
    right, wrong = list[Step](), list[list[Step]]()
    for window, (span_labels, logits) in enumerate(zip(labels_of, starts.tolist(), strict=True)):
        right += [step for place, label in span_labels.right for step in _entity_steps(choices, window, place, label)]
        odds = dict(zip(choices.first_tokens[window], logits, strict=False))
        wrong += [_none_steps(choices, window, name) for name in _negatives(span_labels, odds, rng)]

    loss = _start_loss(choices, labels_of, starts, unmarked)
    if steps := right + [step for span in wrong for step in span]:
        columns = to_device([[choice.options.index(token)] for choice, token in steps], starts.device)
        log_probs = choices.log_probs([choice for choice, _ in steps]).gather(1, columns)[:, 0]
        none = log_probs[len(right) :].view(len(wrong), len(choices.suffixes.none.branch_points)).sum(dim=1)
        loss = loss - log_probs[: len(right)].sum() - _unannotated(none, unmarked).sum()
    return loss


def writing_loss(choices: Choices, labels_of: Sequence[SpanLabels], rng: Random) -> Tensor | float:
    """Teaches whole templates out of the whole vocabulary, which only the exhaustive search needs.

    A wrong span's own tokens are left out, or the model would learn to propose it.
    """
    suffixes = choices.suffixes
    steps = [(path[:end], path[end]) for path in _entity_paths(choices, labels_of) for end in range(2, len(path))]
    for window, span_labels in enumerate(labels_of):
        if span_labels.wrong:
            path = suffixes.prefix(window, rng.choice(list(span_labels.wrong.values())) + suffixes.none.tokens)
            first = len(path) - len(suffixes.none.tokens) + min(suffixes.none.branch_points)
            steps += [(path[:end], path[end]) for end in range(first, len(path))]
    return -choices.decoder.log_probs(*zip(*steps, strict=True)).sum() if steps else 0.0


def paper_loss(choices: Choices, labels_of: Sequence[SpanLabels], ratio: float, rng: Random) -> Tensor:
    """Every token of the entities' templates, and of `ratio` times as many random other spans'."""
    suffixes, paths = choices.suffixes, _entity_paths(choices, labels_of)
    wrong = [(window, tokens) for window, span_labels in enumerate(labels_of) for tokens in span_labels.wrong.values()]
    count = min(max(int(ratio * len(paths) + rng.random()), 1), len(wrong))
    paths += [suffixes.prefix(window, tokens + suffixes.none.tokens) for window, tokens in rng.sample(wrong, count)]
    # With nothing to teach, a zero that still has a gradient.
    return -choices.decoder.path_log_probs(paths).sum() if paths else choices.start_logits()[0, 0] * 0


def _start_loss(choices: Choices, labels_of: Sequence[SpanLabels], logits: Tensor, unmarked: float) -> Tensor:
    signs = [
        [(token in span_labels.right_starts) - (token in span_labels.wrong_starts) for token in tokens]
        for span_labels, tokens in zip(labels_of, choices.first_tokens, strict=True)
    ]
    sign = padded(signs, 0)
    right, wrong = (logits.flatten()[to_device(np.flatnonzero(sign == each), logits.device)] for each in (1, -1))
    return -logsigmoid(right).sum() - _unannotated(logsigmoid(-wrong), unmarked).sum()


def _unannotated(not_entity: Tensor, unmarked: float) -> Tensor:
    """The log-probability that a span is not annotated: it is no entity, or it is one and was passed over.

    However sure the model is of an entity, this never falls below log(unmarked), so it is not trained out of it.
    """
    if not unmarked:
        return not_entity
    return torch.logaddexp(not_entity + log(1 - unmarked), torch.full_like(not_entity, log(unmarked)))


def _negatives(span_labels: SpanLabels, odds: dict[int, float], rng: Random) -> list[Tokens]:
    starts = sorted(span_labels.wrong_starts, key=lambda token: (-odds[token], token))
    count = max(_FALSE_STARTS, len(span_labels.spans.window.starts) // _WORDS_PER_FALSE_START)
    picked, others = starts[:count], starts[count:]
    if others and rng.random() < _RANDOM_STARTS:
        picked.append(rng.choice(others))
    false_starts = [span_labels.false_start(token, rng) for token in picked]
    return list(dict.fromkeys(map(span_labels.spans.name, [*false_starts, *span_labels.hard_negatives(rng)])))


def _entity_steps(choices: Choices, window: int, place: Place, label: str) -> Iterator[Step]:
    """Those of its proposal, and then those of its label, which follow its name."""
    suffix, spans = choices.suffixes.of[label], choices.spans[window]
    span, name, deciding = spans.at[place], spans.name(place), suffix.tokens[: max(suffix.branch_points) + 1]
    for read, token in enumerate((*span[1:], deciding[0]), start=1):
        yield choices.go_on(window, span[:read]), token
    for read in range(name == span, len(deciding)):
        yield choices.go_on(window, name + deciding[:read]), deciding[read]


def _none_steps(choices: Choices, window: int, span: Tokens) -> list[Step]:
    none = choices.suffixes.none
    return [
        (choices.branch_point(window, span, none.tokens[:place]), none.tokens[place]) for place in none.branch_points
    ]


def _entity_paths(choices: Choices, labels_of: Sequence[SpanLabels]) -> list[Prefix]:
    suffixes = choices.suffixes
    return [
        suffixes.prefix(window, span_labels.spans.at[place] + suffixes.of[label].tokens)
        for window, span_labels in enumerate(labels_of)
        for place, label in span_labels.right
    ]
