"""What the model made of a context, before any threshold or clean-up."""

from collections import defaultdict
from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple


class Candidate(NamedTuple):
    start: int
    end: int
    probability: float


class Reading(NamedTuple):
    candidates: Sequence[Candidate]  # best first
    none: float  # the probability that there is no answer
    threshold: float | None = None  # an ensemble's own, for `none`


def of_windows(readings: Sequence[Reading]) -> Reading:
    """A slice counts where it is likeliest. There is no answer only as far as every window says so."""
    best: dict[tuple[int, int], Candidate] = {}
    for candidate in _ranked([candidate for reading in readings for candidate in reading.candidates]):
        best.setdefault(candidate[:2], candidate)
    return Reading(list(best.values()), min((reading.none for reading in readings), default=1))


def of_runs(readings: Sequence[Reading], weights: Sequence[float]) -> Reading:
    """Runs need not share tokens, so they are added up by character: how likely it is to start the answer, or end it.

    >>> first, second = Reading([Candidate(0, 4, 1)], 0), Reading([Candidate(0, 9, 0.5), Candidate(5, 9, 0.5)], 0)
    >>> of_runs([first, second], [0.25, 0.75]).candidates[0][:2]
    (0, 9)
    """
    starts, ends = defaultdict[int, float](float), defaultdict[int, float](float)
    for reading, weight in zip(readings, weights, strict=True):
        for start, end, probability in reading.candidates:
            starts[start] += weight * probability
            ends[end] += weight * probability
    slices = {candidate[:2] for reading in readings for candidate in reading.candidates}
    candidates = [Candidate(start, end, min(sqrt(starts[start] * ends[end]), 1)) for start, end in slices]
    none = sum(weight * reading.none for reading, weight in zip(readings, weights, strict=True))
    return Reading(_ranked(candidates), none)


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: (-each.probability, each.start, each.end))
