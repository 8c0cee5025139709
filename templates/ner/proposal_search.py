"""Finds entities among a proposer's spans. The decoder scores the templates of the doubtful ones, in one pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import exp

from templates.ner.choices import Choices, TokenChoice
from templates.ner.dictionary import favouring_known
from templates.ner.proposals import Proposal
from templates.ner.search import ScoredSpan
from templates.ner.settings import RecognizerSettings
from templates.ner.spans import Place

_FLOOR_FRACTION = 1 / 6  # of the threshold. The decoder seldom lifts a less likely span above it
_CERTAIN = 0.8  # the decoder seldom overturns a label that is this likely
# The powers of the three probabilities in a score: the proposer's and the decoder's of the span, and that of "is a".
_SPAN_WEIGHT = 0.25
_ENTITY_WEIGHT = 0.5


def proposal_floor(settings: RecognizerSettings) -> float:
    """Return the least probability of a span that is proposed."""
    return max(settings.prune, _FLOOR_FRACTION * settings.threshold) if settings.prune else 0


def proposal_search(
    choices: Choices, settings: RecognizerSettings, proposals: Sequence[Proposal]
) -> Iterator[ScoredSpan]:
    """Yield the proposals whose score is above the threshold, each with its best label."""
    certain = defaultdict[int, list[Place]](list)
    others = []
    for proposal in proposals:
        window, place, by_label = proposal
        # A label that was added after training is known only to the decoder.
        may_decide = settings.prune and not choices.spans[window].known and by_label.keys() == settings.labels.keys()
        best = max(by_label, key=by_label.__getitem__)
        if may_decide and by_label[best] > max(_CERTAIN, settings.threshold):
            certain[window].append(place)
            yield ScoredSpan(window, place, best, sum(by_label.values()))
        else:
            others.append(proposal)
    doubtful = [other for other in others if settings.nested or not _overlaps(other.place, certain[other.window])]
    rows = iter(choices.by_token([choice for proposal in doubtful for choice in _choices_of(choices, proposal)]))
    for proposal in doubtful:
        scored = _scored(choices, proposal, rows)
        if scored.score > settings.threshold:
            yield scored


def _overlaps(place: Place, others: Sequence[Place]) -> bool:
    return any(place.start < other.end and other.start < place.end for other in others)


def _choices_of(choices: Choices, proposal: Proposal) -> Iterator[TokenChoice]:
    """Yield the choices that the decoder makes when it writes a span and its label."""
    window = proposal.window
    spans = choices.spans[window]
    tokens = spans.tokens_at(proposal.place)
    yield TokenChoice(choices.suffixes.prefix(window), [choices.suffixes.end, tokens[0]])
    yield from (choices.go_on(window, tokens[:count]) for count in range(1, len(tokens) + 1))
    yield from choices.branch_points(window, spans.name(proposal.place))


def _scored(choices: Choices, proposal: Proposal, rows: Iterator[dict[int, float]]) -> ScoredSpan:
    """Take the results of `_choices_of` from `rows`, and combine them with the proposer's."""
    window, place, proposed = proposal
    spans = choices.spans[window]
    written = exp(sum(next(rows)[token] for token in spans.tokens_at(place)))
    written *= choices.end_probability(next(rows))
    decoded = choices.label_probabilities(rows)
    is_entity = sum(decoded.values())
    known = spans.known.get(place, ())
    score = is_entity if known else (sum(proposed.values()) * written) ** _SPAN_WEIGHT * is_entity**_ENTITY_WEIGHT
    odds = favouring_known(decoded, known)
    if proposed.keys() == odds.keys() and not known:
        odds = {label: value * proposed[label] for label, value in odds.items()}
    return ScoredSpan(window, place, max(odds, key=odds.__getitem__), score)
