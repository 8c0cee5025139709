"""Searches for entities without a proposer, either among the likely spans or among all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, starmap
from math import exp, tanh
from statistics import fmean
from typing import NamedTuple

import numpy as np

from templates.ner.choices import Choices
from templates.ner.dictionary import favouring_known
from templates.ner.settings import RecognizerSettings
from templates.ner.spans import CandidateSpans, Place, VotedSpan
from templates.scoring.paths import path_totals
from templates.scoring.yielding import yield_point
from templates.text.tokens import Tokens

# How much the proposal counts beside the label's probability.
_PROPOSAL_WEIGHT = 0.25


class ScoredSpan(NamedTuple):
    window: int
    place: Place
    label: str
    score: float


class _ScoredPrefix(NamedTuple):
    window: int
    tokens: Tokens
    probability: float


def fast_search(choices: Choices, settings: RecognizerSettings) -> Iterator[ScoredSpan]:
    """Grow the likely spans token by token, label them, and yield those whose score is above the threshold."""
    # Below this, not even a certain label lifts a span over the threshold.
    hopeless = settings.threshold ** (1 / _PROPOSAL_WEIGHT)
    floor = max(settings.prune, hopeless) if settings.prune else 0
    proposed = {(window, tokens): probability for window, tokens, probability in _propose(choices, floor)}
    proposed |= {
        (window, spans.tokens_at(place)): 1 for window, spans in enumerate(choices.spans) for place in spans.known
    }
    named = {
        (window, name): (places, probability)
        for (window, tokens), probability in proposed.items()
        for name, places in choices.spans[window].names(tokens).items()
    }
    rows = iter(choices.by_token([choice for window, name in named for choice in choices.branch_points(window, name)]))
    for (window, _), (places, probability) in named.items():
        labels = choices.label_probabilities(rows)
        score = probability**_PROPOSAL_WEIGHT * sum(labels.values()) ** (1 - _PROPOSAL_WEIGHT)
        for place in places if score > settings.threshold else ():
            known = choices.spans[window].known.get(place, ())
            odds = favouring_known(labels, known)
            yield ScoredSpan(window, place, max(odds, key=odds.__getitem__), score)


def _propose(choices: Choices, floor: float) -> Iterator[_ScoredPrefix]:
    """Yield every span whose probability is at least `floor`.

    A prefix's probability only falls as it grows, so dropping the unlikely prefixes misses no such span.
    """
    grown = [
        _ScoredPrefix(window, (token,), (1 + tanh(log_odds / 2)) / 2)  # the sigmoid
        for window, odds in enumerate(choices.start_odds())
        for token, log_odds in odds.items()
    ]
    while likely := [prefix for prefix in grown if prefix.probability >= floor]:
        yield_point()
        grown = []
        following = choices.by_token([choices.go_on(window, tokens) for window, tokens, _ in likely])
        for (window, tokens, probability), log_probs in zip(likely, following, strict=True):
            spans = choices.spans[window]
            ended = probability * choices.end_probability(log_probs)
            if ended >= floor and spans.places_with(tokens):
                yield _ScoredPrefix(window, tokens, ended)
            for token in spans.next_tokens(tokens):
                grown.append(_ScoredPrefix(window, (*tokens, token), probability * exp(log_probs[token])))


def exhaustive_search(choices: Choices, settings: RecognizerSettings) -> Iterator[ScoredSpan]:
    """Score every span in every template, and yield the spans for which a label beats the template for none."""
    suffixes = choices.suffixes
    suffix_tokens = np.array([len(suffix.tokens) for suffix in suffixes.all])
    suffix_lengths = np.array([suffix.length for suffix in suffixes.all])
    queue = (
        (window, tokens) for window, spans in enumerate(choices.spans) for tokens in sorted(set(spans.at.values()))
    )
    size = max(choices.decoder.paths_at_once // len(suffixes.all), 1)
    started = []
    while chunk := list(islice(queue, size)):
        yield_point()
        prefixes = list(starmap(suffixes.prefix, chunk))
        paths = [prefix + suffix.tokens for prefix in prefixes for suffix in suffixes.all]
        shared = np.fromiter(map(len, prefixes), np.int64)[:, None] - 2
        started.append((chunk, shared, choices.decoder.path_log_probs(paths)))
    for chunk, shared, log_probs in started:
        totals = path_totals(log_probs, (shared + suffix_tokens).ravel()).reshape(len(chunk), -1)
        scores = totals / (shared + suffix_lengths) if settings.normalize else totals
        for (window, tokens), best, score in zip(chunk, scores.argmax(axis=1), scores.max(axis=1), strict=True):
            if (label := suffixes.all[best].label) is not None:
                places = choices.spans[window].places_with(tokens)
                yield from (ScoredSpan(window, place, label, exp(score)) for place in places)


def vote(spans: CandidateSpans, scored_spans: Iterable[ScoredSpan], voters: int, nested: bool) -> Iterator[VotedSpan]:
    """Yield the spans of a window that at least half of the template sets have found."""
    scores = defaultdict(list)
    for scored in scored_spans:
        scores[scored.place, scored.label].append(scored.score)
    elected = {key: votes for key, votes in scores.items() if 2 * len(votes) >= voters}
    taken = {place for place, _ in elected}
    # Tokens are proposed for all their places. In "Ann Lee ... Lee said", "Lee" must not break up the first name.
    inside = {place for place in taken if any(_holds(other, place) for other in taken)}
    on_their_own = {spans.tokens_at(place) for place in taken - inside}
    for (place, label), votes in elected.items():
        if nested or place not in inside or spans.tokens_at(place) not in on_their_own:
            yield VotedSpan(len(votes), fmean(votes), *spans.offsets(place), label)


def _holds(outer: Place, inner: Place) -> bool:
    return outer != inner and outer.start <= inner.start and inner.end <= outer.end
