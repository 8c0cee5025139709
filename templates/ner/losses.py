"""Computes the training losses of template NER. Each is a sum over a group of windows."""

from collections.abc import Iterator, Sequence
from math import log
from random import Random
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from templates.ner.choices import Choices, TokenChoice
from templates.ner.examples import SpanLabels
from templates.ner.proposals import Proposals
from templates.ner.spans import Place
from templates.scoring.device import padded, to_device
from templates.scoring.paths import Prefix, steps_of
from templates.text.tokens import Tokens

_FALSE_STARTS = 2  # the minimum per window
_WORDS_PER_FALSE_START = 16  # so a long window gets more
_RANDOM_STARTS = 0.5  # per window

Step = tuple[TokenChoice, int]  # with the token to choose


def choice_loss(
    choices: Choices,
    labels_of: Sequence[SpanLabels],
    mistakes: Sequence[Sequence[Place]],
    unmarked: float,
    rng: Random,
) -> Tensor:
    """Return the loss of the fast search's choices, on the entities, on spans near them and on the `mistakes`."""
    right = list[Step]()
    wrong = list[list[Step]]()
    for window, (span_labels, places) in enumerate(zip(labels_of, mistakes, strict=True)):
        right += [step for place, label in span_labels.right for step in _entity_steps(choices, window, place, label)]
        names = dict.fromkeys(map(span_labels.spans.name, [*places, *span_labels.hard_negatives(rng)]))
        wrong += [_none_steps(choices, window, name) for name in names]

    starts = list(map(choices.start, range(len(labels_of))))
    steps = right + [step for span in wrong for step in span]
    start_logits, logits = choices.logits([*starts, *(choice for choice, _ in steps)]).tensor_split([len(starts)])
    loss = _start_loss(labels_of, start_logits, unmarked)
    if steps:
        columns = to_device([[choice.options.index(token)] for choice, token in steps], logits.device)
        log_probs = logits.log_softmax(dim=1).gather(1, columns)[:, 0]
        none = log_probs[len(right) :].view(len(wrong), len(choices.suffixes.none.branch_points)).sum(dim=1)
        loss = loss - log_probs[: len(right)].sum() - with_label_noise(none, unmarked).sum()
    return loss


def false_starts(choices: Choices, labels_of: Sequence[SpanLabels], rng: Random) -> list[list[Place]]:
    """Return some wrong spans for each window. Most start with a token that the decoder now finds likely."""
    mistakes = []
    for span_labels, odds in zip(labels_of, choices.start_odds(), strict=True):
        starts = [token for _, token in sorted((-odds[token], token) for token in span_labels.wrong_starts)]
        count = _mistake_count(span_labels)
        picked = starts[:count] + _maybe_one(starts[count:], rng)
        mistakes.append([span_labels.false_start(token, rng) for token in picked])
    return mistakes


def false_proposals(proposals: Proposals, labels_of: Sequence[SpanLabels], rng: Random) -> list[list[Place]]:
    """Return for each window the wrong spans that the proposer now scores highest, and sometimes a random one."""
    enough = max(_mistake_count(span_labels) + len(span_labels.right) for span_labels in labels_of)
    mistakes = []
    for span_labels, places in zip(labels_of, proposals.ranked(enough), strict=True):
        likeliest = list(filter(span_labels.is_wrong, places))[: _mistake_count(span_labels)]
        tokens = _maybe_one(sorted(span_labels.wrong_starts), rng)
        mistakes.append(likeliest + [span_labels.false_start(token, rng) for token in tokens])
    return mistakes


def writing_loss(choices: Choices, labels_of: Sequence[SpanLabels], rng: Random) -> Tensor | float:
    """Return the loss of whole templates over the whole vocabulary, which only the exhaustive search needs.

    A wrong span's own tokens are left out, or the model would learn to propose it.
    """
    suffixes = choices.suffixes
    steps = list(zip(*steps_of(_entity_paths(choices, labels_of)), strict=True))
    for window, span_labels in enumerate(labels_of):
        if span_labels.wrong:
            path = suffixes.prefix(window, rng.choice(span_labels.wrong) + suffixes.none.tokens)
            first = len(path) - len(suffixes.none.tokens) + min(suffixes.none.branch_points)
            steps += [(path[:end], path[end]) for end in range(first, len(path))]
    return -choices.decoder.log_probs(*zip(*steps, strict=True)).sum() if steps else 0.0


def paper_loss(choices: Choices, labels_of: Sequence[SpanLabels], ratio: float, rng: Random) -> Tensor:
    """Return the published loss: that of the entities' templates, and of `ratio` times as many wrong spans'."""
    suffixes = choices.suffixes
    paths = _entity_paths(choices, labels_of)
    wrong = [(window, tokens) for window, span_labels in enumerate(labels_of) for tokens in span_labels.wrong]
    count = min(max(int(ratio * len(paths) + rng.random()), 1), len(wrong))
    paths += [suffixes.prefix(window, tokens + suffixes.none.tokens) for window, tokens in rng.sample(wrong, count)]
    # If there is nothing to train on, the loss is a zero that still has a gradient.
    loss = -choices.decoder.path_log_probs(paths).sum() if paths else choices.logits([choices.start(0)])[0, 0] * 0
    return cast(Tensor, loss)


def _start_loss(labels_of: Sequence[SpanLabels], logits: Tensor, unmarked: float) -> Tensor:
    """Return the loss of the logits of `Choices.start`."""
    signs = padded(
        [
            [(token in labels.right_starts) - (token in labels.wrong_starts) for token in labels.spans.first_tokens]
            for labels in labels_of
        ],
        0,
    )
    odds = (logits[:, 1 : 1 + signs.shape[1]] - logits[:, :1]).flatten()
    right, wrong = (odds[to_device(np.flatnonzero(signs == sign), logits.device)] for sign in (1, -1))
    return -logsigmoid(right).sum() - with_label_noise(logsigmoid(-wrong), unmarked).sum()


def with_label_noise(log_probs: Tensor, noise: float) -> Tensor:
    """Return the log-probabilities of some labels, given that a fraction `noise` of all labels is wrong.

    The result never falls below log(noise). So the loss is bounded, and a model that is confident of an entity does
    not unlearn it because the data fails to mark it.
    """
    if not noise:
        return log_probs
    return torch.logaddexp(log_probs + log(1 - noise), torch.full_like(log_probs, log(noise)))


def _mistake_count(span_labels: SpanLabels) -> int:
    return max(_FALSE_STARTS, len(span_labels.spans.window.starts) // _WORDS_PER_FALSE_START)


def _maybe_one(tokens: Sequence[int], rng: Random) -> list[int]:
    """Return one random token, or none."""
    return [rng.choice(tokens)] if tokens and rng.random() < _RANDOM_STARTS else []


def _entity_steps(choices: Choices, window: int, place: Place, label: str) -> Iterator[Step]:
    """Yield the right choices for an entity: first those that propose its span, then those of its label."""
    suffix = choices.suffixes.of[label]
    spans = choices.spans[window]
    span = spans.tokens_at(place)
    name = spans.name(place)
    deciding = suffix.tokens[: max(suffix.branch_points) + 1]
    for read, token in enumerate((*span[1:], deciding[0]), start=1):
        yield choices.go_on(window, span[:read]), token
    for read in range(name == span, len(deciding)):
        yield choices.go_on(window, name + deciding[:read]), deciding[read]


def _none_steps(choices: Choices, window: int, span: Tokens) -> list[Step]:
    """Return the right choices after a span that is no entity."""
    none = choices.suffixes.none
    return [
        (choices.branch_point(window, span, none.tokens[:point]), none.tokens[point]) for point in none.branch_points
    ]


def _entity_paths(choices: Choices, labels_of: Sequence[SpanLabels]) -> list[Prefix]:
    suffixes = choices.suffixes
    return [
        suffixes.prefix(window, span_labels.spans.tokens_at(place) + suffixes.of[label].tokens)
        for window, span_labels in enumerate(labels_of)
        for place, label in span_labels.right
    ]
