"""From the verdicts on spans to the entities of a text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from templates.entities import Entity
from templates.forest import Tokens
from templates.spans import Place, Spans


class Verdict(NamedTuple):
    window: int
    tokens: Tokens
    label: str
    score: float


class Found(NamedTuple):
    """Best last, as they sort."""

    votes: int
    score: float
    start: int
    end: int
    label: str


def vote(spans: Spans, verdicts: Iterable[Verdict], voters: int, nested: bool) -> Iterator[Found]:
    """What at least half of the template sets found in a window, at every place where it stands."""
    scores = defaultdict(list)
    for verdict in verdicts:
        scores[verdict.tokens, verdict.label].append(verdict.score)
    elected = {key: votes for key, votes in scores.items() if 2 * len(votes) >= voters}
    taken = [place for tokens, _ in elected for place in spans.places[tokens]]
    for (tokens, label), votes in elected.items():
        places = spans.places[tokens]
        for place in places if nested else _on_their_own(places, taken):
            yield Found(len(votes), fmean(votes), *spans.offsets(place), label)


def select(text: str, found: Iterable[Found], nested: bool) -> list[Entity]:
    """The best that do not overlap or, with `nested`, the best label of each span. In the order of the text."""
    kept: dict[tuple[int, int], Entity] = {}
    covered = bytearray(len(text))
    for _, score, start, end, label in sorted(found, reverse=True):
        if (start, end) not in kept and (nested or not any(covered[start:end])):
            kept[start, end] = Entity(start, end, text[start:end], label, score)
            covered[start:end] = b"\1" * (end - start)
    return [kept[offsets] for offsets in sorted(kept)]


def _on_their_own(places: Sequence[Place], taken: Sequence[Place]) -> Sequence[Place]:
    """In "Ann Lee ... Lee said", the score of "Lee" is owed to the second one, and must not break up the first."""

    def is_inside_another(place: Place) -> bool:
        return any(other != place and other.start <= place.start and place.end <= other.end for other in taken)

    return [place for place in places if not is_inside_another(place)] or places
