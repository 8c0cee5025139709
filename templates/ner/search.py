"""The searches for entities. The fast one grows likely prefixes into proposals, and labels those alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import exp
from statistics import fmean
from typing import NamedTuple

from templates.ner.choices import Choices
from templates.ner.settings import RecognizerSettings
from templates.ner.spans import CandidateSpans, Place, VotedSpan
from templates.scoring.scorer import path_log_probs
from templates.text.tokens import Tokens

# How much the proposal counts beside the label's probability.
_PROPOSAL_WEIGHT = 0.25
_TEMPLATES_AT_ONCE = 512


class ScoredSpan(NamedTuple):
    window: int
    tokens: Tokens
    label: str
    score: float


class Proposal(NamedTuple):
    window: int
    tokens: Tokens
    probability: float


def fast_search(choices: Choices, settings: RecognizerSettings) -> Iterator[ScoredSpan]:
    # Below this, not even a certain label lifts a span over the threshold.
    hopeless = settings.threshold ** (1 / _PROPOSAL_WEIGHT)
    proposals = list(_propose(choices, max(settings.prune, hopeless) if settings.prune else 0))
    for proposal, labels in zip(proposals, _label_probabilities(choices, proposals), strict=True):
        score = proposal.probability**_PROPOSAL_WEIGHT * sum(labels.values()) ** (1 - _PROPOSAL_WEIGHT)
        if score > settings.threshold:
            yield ScoredSpan(proposal.window, proposal.tokens, max(labels, key=labels.__getitem__), score)


def _propose(choices: Choices, floor: float) -> Iterator[Proposal]:
    """Every span with a probability of `floor` or more. That only falls as a prefix grows, so none is missed."""
    starts = zip(choices.first_tokens, choices.start_logits().sigmoid().tolist(), strict=True)
    grown = [
        Proposal(window, (token,), probability)
        for window, (tokens, probabilities) in enumerate(starts)
        for token, probability in zip(tokens, probabilities, strict=False)
    ]
    while likely := [prefix for prefix in grown if prefix.probability >= floor]:
        grown = []
        following = choices.by_token([choices.go_on(window, tokens) for window, tokens, _ in likely])
        for (window, tokens, probability), log_probs in zip(likely, following, strict=True):
            spans = choices.spans[window]
            ended = probability * sum(exp(log_probs[token]) for token in choices.suffixes.first_tokens)
            if tokens in spans.places and ended >= floor:
                yield Proposal(window, tokens, ended)
            for token in spans.next_tokens.get(tokens, ()):
                grown.append(Proposal(window, (*tokens, token), probability * exp(log_probs[token])))


def _label_probabilities(choices: Choices, proposals: list[Proposal]) -> Iterator[dict[str, float]]:
    """The probability of each label. They add up to the probability that the span is an entity."""
    suffixes = choices.suffixes
    points = [choices.branch_point(each.window, each.tokens, read) for each in proposals for read in suffixes.options]
    rows = iter(choices.by_token(points))
    for _ in proposals:
        after = {read: next(rows) for read in suffixes.options}
        yield {
            label: exp(sum(after[tokens[:place]][tokens[place]] for place in places))
            for label, tokens, _, places in suffixes.all
            if label is not None
        }


def exhaustive_search(choices: Choices, settings: RecognizerSettings) -> Iterator[ScoredSpan]:
    suffixes = choices.suffixes
    queue = ((window, tokens) for window, spans in enumerate(choices.spans) for tokens in sorted(spans.places))
    while chunk := list(islice(queue, max(_TEMPLATES_AT_ONCE // len(suffixes.all), 1))):
        paths = [suffixes.prefix(window, tokens + suffix.tokens) for window, tokens in chunk for suffix in suffixes.all]
        log_probs = iter(path_log_probs(choices.decoder, paths).tolist())
        for window, tokens in chunk:
            shared = len(suffixes.prefix(window, tokens)) - 2
            scores = {
                suffix.label: sum(islice(log_probs, shared + len(suffix.tokens)))
                / (shared + suffix.length if settings.normalize else 1)
                for suffix in suffixes.all
            }
            if (label := max(scores, key=scores.__getitem__)) is not None:
                yield ScoredSpan(window, tokens, label, exp(scores[label]))


def vote(spans: CandidateSpans, scored_spans: Iterable[ScoredSpan], voters: int, nested: bool) -> Iterator[VotedSpan]:
    """What at least half of the template sets found in a window, at every place where it stands."""
    scores = defaultdict(list)
    for scored in scored_spans:
        scores[scored.tokens, scored.label].append(scored.score)
    elected = {key: votes for key, votes in scores.items() if 2 * len(votes) >= voters}
    taken = [place for tokens, _ in elected for place in spans.places[tokens]]
    for (tokens, label), votes in elected.items():
        places = spans.places[tokens]
        for place in places if nested else _on_their_own(places, taken):
            yield VotedSpan(len(votes), fmean(votes), *spans.offsets(place), label)


def _on_their_own(places: Sequence[Place], taken: Sequence[Place]) -> Sequence[Place]:
    """The places outside other entities. In "Ann Lee ... Lee said", "Lee" must not break up the first name."""

    def is_inside_another(place: Place) -> bool:
        return any(other != place and other.start <= place.start and place.end <= other.end for other in taken)

    return [place for place in places if not is_inside_another(place)] or places
