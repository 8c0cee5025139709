"""Finds the values that a table uses in place of a blank, such as `1970-01-01` or `noemail@example.com`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median

from rapidfuzz import fuzz

from gen.linkage.kinds import Profile, Role, sample_of

_UNIQUE_ROLES = (Role.BIRTH, Role.EMAIL, Role.PHONE, Role.IDENTIFIER)
_MIN_FRACTION = 0.01  # of the rows that have a value
_MIN_RATIO = 5  # to the number of rows that a usual value has
_MAX_USUAL_ROWS = 4  # for each value, in a column that is nearly unique
_MAX_NAME_SIMILARITY = 60  # of 100. Rows with closer names may be one large cluster


def with_dummies(profiles: Mapping[str, Profile], records: Sequence[Mapping[str, str]]) -> dict[str, Profile]:
    """Add each column's dummy values to its profile.

    A value is a dummy if its column is otherwise nearly unique, and many rows with unrelated names have it.

    Args:
        profiles: The profile of each column.
        records: Some rows of the table.

    Returns:
        The profiles, with their `dummies` set.
    """
    found = dict(profiles)
    name_fields = [name for name, profile in profiles.items() if profile.is_name]
    names = [" ".join(record.get(name, "") for name in name_fields).strip().casefold() for record in records]
    for field, profile in profiles.items():
        if name_fields and profile.role in _UNIQUE_ROLES:
            values = [profile.read(record.get(field, "")).text for record in records]
            found[field] = profile._replace(dummies=_dummies(values, names))
    return found


def _dummies(values: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """Return the dummies among a column's values. `names` has the name of each value's row."""
    owners = defaultdict[str, list[str]](list)
    for value, name in zip(values, names, strict=True):
        if value:
            owners[value].append(name)
    counts = list(map(len, owners.values()))
    if not counts or (usual := median(counts)) > _MAX_USUAL_ROWS:
        return ()
    least = max(_MIN_RATIO * usual, _MIN_FRACTION * sum(counts))
    frequent = [value for value, own in owners.items() if len(own) >= least]
    if len(frequent) * _MIN_RATIO > len(owners):
        return ()
    return tuple(sorted(value for value in frequent if _are_unrelated(owners[value])))


def _are_unrelated(names: Sequence[str]) -> bool:
    """Return whether some rows have many different names, which are not spellings of one."""
    distinct = list(dict.fromkeys(filter(None, names)))
    if len(distinct) < max(_MIN_RATIO, len(names) / _MAX_USUAL_ROWS):
        return False
    similarities = [fuzz.token_set_ratio(*pair) for pair in pairwise(sample_of(distinct))]
    return median(similarities) < _MAX_NAME_SIMILARITY
