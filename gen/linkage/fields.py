"""Holds the fields of a table in standard form, and compares them for many pairs of entries."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
from rapidfuzz.distance import OSA

from gen.linkage.comparison import Level, Likeness, compare, words_of
from gen.linkage.kinds import Profile, Role
from gen.linkage.normalisation import MISSING, Kind, Value

# These bits are added to a level, which `levels % TYPO` gives back.
TYPO = 8  # one value looks like the other typed again
RESPELLED = 16  # the two agree, but were written in different ways
CLOSE = 32  # the two conflict, but a few typos would turn one into the other

# A word is established if this many entries have it, and if the word that it resembles is not far more common.
_MIN_ESTABLISHED_COUNT = 3
_MIN_ESTABLISHED_RATIO = 0.2
_CLOSE_EDITS = 2
_MAX_SWAPPED_FIELDS = 6  # of one kind. Among more, swaps are not looked for
_SWAPPED_KINDS = (Kind.PERSON, Kind.ADDRESS, Kind.PHONE, Kind.TEXT)

# How much it says about a row that it has a value. A total of 1 can identify the row.
_STRENGTHS = {
    Role.NAME: 1.0,
    Role.IDENTIFIER: 1.0,
    Role.PHONE: 1.0,
    Role.EMAIL: 1.0,
    Role.PERSON: 1.0,  # divided among the parts of the name
    Role.BIRTH: 0.5,
    Role.STREET: 0.5,
    Role.DESCRIPTION: 0.5,
    Role.ATTRIBUTE: 0.25,
    Role.VARIANT: 0.25,
    Role.REGION: 0.125,
    Role.GEOCODE: 0.125,
}
ENOUGH_STRENGTH = 1 - 1e-9  # 1, with room for rounding


def field_strengths(profiles: Iterable[Profile]) -> list[float]:
    """Return how far each field goes towards identifying a row. Fields that add up to 1 are enough evidence.

    Half of what the table has is always enough.

    >>> field_strengths(Profile(Kind.TEXT, role) for role in (Role.NAME, Role.PHONE, Role.REGION))
    [1.0, 1.0, 0.125]
    """
    roles = [profile.role for profile in profiles]
    name_parts = min(roles.count(Role.PERSON), 2)
    strengths = [_STRENGTHS[role] / (name_parts if role is Role.PERSON else 1) for role in roles]
    needed = min(sum(strengths) / 2, 1)
    return [strength / needed for strength in strengths]


class Field:
    """One field of all entries. `of` gives the index of each entry's value, and value 0 is the missing one."""

    def __init__(self, profile: Profile, values: list[Value], of: np.ndarray, spellings: np.ndarray) -> None:
        self.profile = profile
        self.values = values
        self.of = of
        self._spellings = spellings  # equal for the entries whose texts were written alike

    @classmethod
    def read(cls, profile: Profile, texts: Sequence[str]) -> "Field":
        """Put each entry's text into standard form."""
        indices = {MISSING: 0}
        by_text = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        spellings = np.fromiter(map(by_text.__getitem__, texts), np.int32, len(texts))
        of_spelling = np.fromiter((indices.setdefault(profile.read(text), len(indices)) for text in by_text), np.int32)
        return cls(profile, list(indices), of_spelling[spellings], spellings)

    def subset(self, entries: np.ndarray) -> "Field":
        """Return the field of these entries alone."""
        return Field(self.profile, self.values, self.of[entries], self._spellings[entries])

    def texts(self) -> list[str]:
        """Return each entry's text in standard form."""
        texts: list[str] = np.array([value.text for value in self.values], dtype=object)[self.of].tolist()
        return texts

    def levels(self, pairs: np.ndarray) -> np.ndarray:
        """Return the `Level` of each pair of entries, with the bits `TYPO`, `RESPELLED` and `CLOSE`."""
        first, second = np.sort(self.of[pairs], axis=1).astype(np.int64).T
        levels = np.where(first == 0, Level.MISSING, Level.AGREE).astype(np.int8)
        different = np.flatnonzero((first > 0) & (first != second))
        keys, inverse = np.unique(first[different] * len(self.values) + second[different], return_inverse=True)
        value_pairs = np.column_stack(np.divmod(keys, len(self.values))).tolist()
        found = (self._level_with_bits(self.values[one], self.values[other]) for one, other in value_pairs)
        levels[different] = np.fromiter(found, np.int8)[inverse]
        levels[(levels == Level.AGREE) & np.not_equal(*self._spellings[pairs].T)] += RESPELLED
        return levels

    def _level_with_bits(self, first: Value, second: Value) -> int:
        level, has_typo = self.compare(first, second)
        is_close = (
            level >= Level.NEAR and 0 < OSA.distance(first.text, second.text, score_cutoff=_CLOSE_EDITS) <= _CLOSE_EDITS
        )
        return level + TYPO * has_typo + CLOSE * is_close

    def compare(self, first: Value, second: Value) -> Likeness:
        """Compare two values. Their qualifiers count only if both have one, in the same script."""
        found = compare(first.text, second.text, self.profile, self._are_established)
        if not (first.qualifier and second.qualifier) or first.qualifier == second.qualifier:
            return found
        if first.qualifier.isalpha() and first.qualifier.isascii() != second.qualifier.isascii():
            return found
        return found._replace(level=max(found.level, Level.OTHER_WORD))

    def _are_established(self, first: str, second: str) -> bool:
        rarer, commoner = sorted((self._word_counts[first], self._word_counts[second]))
        return rarer >= max(_MIN_ESTABLISHED_COUNT, _MIN_ESTABLISHED_RATIO * commoner)

    @cached_property
    def _word_counts(self) -> Counter[str]:
        counts = Counter[str]()
        for value, uses in zip(self.values, np.bincount(self.of).tolist(), strict=False):
            for word in words_of(value.text):
                counts[word] += uses
        return counts


def compare_fields(fields: Mapping[str, Field], pairs: np.ndarray, *, descriptions: bool = False) -> np.ndarray:
    """Compare pairs of entries in every field.

    Args:
        fields: The fields, by name.
        pairs: The indices of the entries, in shape (pairs, 2).
        descriptions: Whether long texts are compared word by word. Otherwise two that are not equal
            count as reworded.

    Returns:
        An array of shape (pairs, fields). Each item is a `Level`, with the bits `TYPO`, `RESPELLED` and `CLOSE`.
    """
    levels = np.empty((len(pairs), len(fields)), np.int8)
    for index, field in enumerate(fields.values()):
        if field.profile.role is Role.DESCRIPTION and field.profile.kind is not Kind.LIST and not descriptions:
            first, second = field.of[pairs].T
            levels[:, index] = np.select(
                [(first == 0) | (second == 0), first == second], [0, Level.AGREE], Level.REWORDED
            )
        else:
            levels[:, index] = field.levels(pairs)
    for kind in _SWAPPED_KINDS:
        alike = [
            (index, field)
            for index, field in enumerate(fields.values())
            if field.profile.kind is kind and field.profile.role is not Role.DESCRIPTION
        ]
        for (index, field), (other_index, other) in combinations(alike if len(alike) <= _MAX_SWAPPED_FIELDS else [], 2):
            _explain_swaps(field, other, pairs, levels[:, index], levels[:, other_index])
    return levels


def _explain_swaps(field: Field, other: Field, pairs: np.ndarray, levels: np.ndarray, other_levels: np.ndarray) -> None:
    """Mark two fields as similar where one entry has its values the other way round. This changes the levels."""
    both = np.column_stack([levels, other_levels]) % TYPO
    is_conflict = both >= Level.OTHER_WORD
    suspects = np.flatnonzero(is_conflict.any(axis=1) & (is_conflict | (both == Level.MISSING)).all(axis=1))
    values = zip(field.of[pairs[suspects]].tolist(), other.of[pairs[suspects]].tolist(), strict=True)
    for suspect, (own, others) in zip(suspects.tolist(), values, strict=True):
        crossed = [(field.values[own[side]].text, other.values[others[1 - side]].text) for side in (0, 1)]
        if not any(first and first == second for first, second in crossed):
            continue
        if all(compare(first, second, field.profile).level <= Level.NEAR for first, second in crossed):
            levels[suspect] = Level.SIMILAR + TYPO
            other_levels[suspect] = Level.SIMILAR + TYPO
