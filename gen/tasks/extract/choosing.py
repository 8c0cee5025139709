"""Chooses the value of each field from its candidates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gen.tasks.extract.values import folded_value

THRESHOLD = 0.5


class FieldOption(NamedTuple):
    """Holds one possible value of a field. An empty value stands for "absent", and a label has no offsets."""

    value: str
    probability: float
    start: int | None = None
    end: int | None = None

    def overlaps(self, other: "FieldOption") -> bool:
        if self.start is None or self.end is None or other.start is None or other.end is None:
            return False
        return self.start < other.end and other.start < self.end


Evidence = Mapping[str, Sequence[FieldOption]]  # by field


def choose(evidence: Evidence, threshold: float, *, overlap: bool) -> dict[str, FieldOption]:
    """Return the best candidate of each field, with the probability of its value summed over all its occurrences.

    Args:
        evidence: the candidates of each field.
        threshold: the probability that a value needs against "absent" alone. At 0.5 the likelier of the two wins.
        overlap: whether two fields may take the same words. If not, the more confident field chooses first.

    Example:
        >>> six = FieldOption("6", 0.9, 3, 4)
        >>> evidence = {"time": [six], "people": [FieldOption("", 0.4), six._replace(probability=0.6)]}
        >>> [chosen.value for chosen in choose(evidence, 0.5, overlap=False).values()]
        ['6', '']
    """
    ranked = {field: _by_value(candidates) for field, candidates in evidence.items()}
    chosen = dict[str, FieldOption]()
    for field in sorted(ranked, key=lambda field: -ranked[field][0].probability):
        absent = next((candidate for candidate in ranked[field] if not candidate.value), FieldOption("", 0))
        taken = () if overlap else chosen.values()
        free = (candidate for candidate in ranked[field] if candidate.value and not any(map(candidate.overlaps, taken)))
        best = next(free, absent)
        is_kept = best.probability > threshold * (best.probability + absent.probability)
        chosen[field] = best if is_kept else absent
    return {field: chosen[field] for field in evidence}


def _by_value(candidates: Sequence[FieldOption]) -> list[FieldOption]:
    """Return the candidates from the best down, each with the summed probability of those that have its value."""
    totals = dict[str, float]()
    for candidate in candidates:
        key = folded_value(candidate.value)
        totals[key] = min(totals.get(key, 0) + candidate.probability, 1)
    summed = (
        candidate._replace(probability=totals[folded_value(candidate.value)])
        for candidate in sorted(candidates, key=lambda candidate: -candidate.probability)
    )
    return sorted(summed, key=lambda candidate: -candidate.probability)
