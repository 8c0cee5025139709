"""The fast search: grow the likely prefixes into proposals, and give a verdict on those alone."""

from collections.abc import Iterator
from math import exp
from typing import NamedTuple

from templates.choices import Choices
from templates.forest import Tokens
from templates.selection import Verdict
from templates.settings import Settings

# How much the proposal counts beside the verdict.
_PROPOSAL_WEIGHT = 0.25


class Proposal(NamedTuple):
    window: int
    tokens: Tokens
    probability: float


def fast_search(choices: Choices, settings: Settings) -> Iterator[Verdict]:
    # Below this, not even a certain verdict lifts a span over the threshold.
    hopeless = settings.threshold ** (1 / _PROPOSAL_WEIGHT)
    proposals = list(_propose(choices, max(settings.prune, hopeless) if settings.prune else 0))
    for proposal, labels in zip(proposals, _label_probabilities(choices, proposals), strict=True):
        score = proposal.probability**_PROPOSAL_WEIGHT * sum(labels.values()) ** (1 - _PROPOSAL_WEIGHT)
        if score > settings.threshold:
            yield Verdict(proposal.window, proposal.tokens, max(labels, key=labels.__getitem__), score)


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
            ended = probability * sum(exp(log_probs[token]) for token in choices.endings.first_tokens)
            if tokens in spans.places and ended >= floor:
                yield Proposal(window, tokens, ended)
            for token in spans.next_tokens.get(tokens, ()):
                grown.append(Proposal(window, (*tokens, token), probability * exp(log_probs[token])))


def _label_probabilities(choices: Choices, proposals: list[Proposal]) -> Iterator[dict[str, float]]:
    """They add up to the probability that the span is an entity."""
    endings = choices.endings
    forks = [choices.fork(window, tokens, read) for window, tokens, _ in proposals for read in endings.options]
    rows = iter(choices.by_token(forks))
    for _ in proposals:
        after = {read: next(rows) for read in endings.options}
        yield {
            label: exp(sum(after[tokens[:place]][tokens[place]] for place in places))
            for label, tokens, _, places in endings.all
            if label is not None
        }
