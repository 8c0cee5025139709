"""Implements `--differ`: entries that conflict in such a field are never merged."""

from collections.abc import Iterable, Mapping

import numpy as np

from gen.linkage.comparison import Level
from gen.linkage.fields import TYPO, Field
from gen.linkage.normalisation import Kind

# In these kinds, a value that says more is still the same value: a middle name, a building, an area code, a time.
_MAY_SAY_MORE = (Kind.PERSON, Kind.ADDRESS, Kind.PHONE, Kind.DATE)

Mark = tuple[int, int]  # the index of a field, and that of a value in it


class MustAgree:
    """Tells which entries conflict in the fields of `--differ`. A missing value conflicts with nothing."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self._fields = list(fields.values())

    def conflicting(self, pairs: np.ndarray) -> np.ndarray:
        """Return for each pair of entries whether they conflict."""
        found = np.zeros(len(pairs), bool)
        for field in self._fields:
            found |= field.levels(pairs) % TYPO >= _least_conflict(field)
        return found

    def marks(self, entry: int) -> frozenset[Mark]:
        """Return an entry's values, which its cluster must remember."""
        return frozenset((index, int(field.of[entry])) for index, field in enumerate(self._fields) if field.of[entry])

    def conflict(self, marks: Iterable[Mark], others: frozenset[Mark]) -> bool:
        """Return whether any value of one cluster conflicts with a value of another."""
        for index, value in marks:
            field = self._fields[index]
            rivals = (field.values[other] for other_index, other in others if other_index == index)
            if any(field.compare(field.values[value], rival).level >= _least_conflict(field) for rival in rivals):
                return True
        return False

    def __bool__(self) -> bool:
        return bool(self._fields)


def _least_conflict(field: Field) -> Level:
    return Level.REWORDED if field.profile.kind in _MAY_SAY_MORE else Level.EXTRA
