"""Weighs the conflicts between two similar entries, which may be duplicates or only near neighbours.

Near neighbours are different things that share most fields: the people of a household, the sizes of a product. As in
the model of Fellegi and Sunter (1969), each field and level of conflict gets a weight from two rates:

- how often duplicates have that conflict. This is measured on the similar pairs that also have a typo, because a typo
  shows that a record was entered again.
- how often all similar pairs have it.

Their ratio estimates the fraction of duplicates among the pairs with that conflict.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gen.linkage.comparison import Level
from gen.linkage.fields import CLOSE, RESPELLED, TYPO
from gen.linkage.kinds import Profile, Role
from gen.linkage.normalisation import Kind

MIN_WEIGHT = 0.01

# Beside the levels of conflict: a name conflicts, and nothing that belongs to one thing alone agrees.
_UNSUPPORTED = len(Level)
# Pairs with a typo have fewer other faults, or they would not be similar. So their rates are multiplied by this.
_SELECTION_BIAS = 3
# Pairs without conflicts that are added to those with a typo, so that a few accidental typos prove nothing.
_PSEUDO_COUNT = 3
_PSEUDO_FRACTION = 0.15
# Where every similar pair has a conflict and is otherwise worded alike, there may be no duplicate at all. Neighbours
# are mistyped too, so these values then take the place of those above: a third of the pairs must have a typo.
_SUSPICIOUS_SELECTION_BIAS = 1.4
_SUSPICIOUS_PSEUDO_FRACTION = 0.6
_NOISY_FRACTION = 0.05  # of the similar pairs. A field with typos in so many is often mistyped
# However many typos a table has, duplicates are not assumed to conflict more often than this in what identifies them.
_MAX_IDENTITY_RATE = 0.04
# Where two tables word every name in their own way, this fraction of true links looks like a conflict by chance.
_CHANCE_OF_SUBSTITUTION = 0.1
_LABEL_PSEUDO_COUNT = 2  # how many labels the fitted weight is worth
_LABEL_BIAS = 1.5  # the doubtful pairs are the ones that get labelled, and fewer of them match
_SETTLING_LABELS = 5  # so many non-matches with one conflict, and no match, spare the other such pairs a review
_DOUBTFUL_WEIGHT = 0.4  # a pair with such a conflict is reviewed, and not merged

_ADDRESS = (Role.STREET, Role.REGION)
# A conflict in a role does not count if the fields of one of these groups agree: people move, and change numbers.
_EXCUSES_FOR_THINGS: dict[Role, list[tuple[Role, ...]]] = {
    Role.REGION: [(Role.STREET,), (Role.EMAIL,)],
    Role.PHONE: [_ADDRESS, (Role.EMAIL,)],
    Role.EMAIL: [_ADDRESS, (Role.PHONE,)],
}
_PERSONAL: list[tuple[Role, ...]] = [(Role.BIRTH,), (Role.IDENTIFIER,), (Role.EMAIL,), (Role.PHONE,)]
_EXCUSES_FOR_PEOPLE: dict[Role, list[tuple[Role, ...]]] = {
    Role.STREET: _PERSONAL,
    Role.REGION: [(Role.STREET,), *_PERSONAL],
    Role.PHONE: [(Role.STREET,), *_PERSONAL],
    Role.EMAIL: [(Role.STREET,), *_PERSONAL],
}


class Weighed(NamedTuple):
    """Holds the effect of the conflicts in some pairs. Each array has an item for each pair."""

    weights: np.ndarray  # from 0 to 1: that of the pair's worst conflict
    deciding: np.ndarray  # the index of the field with that conflict
    is_clear: np.ndarray  # whether the entries are plainly different things, so that nobody need look at them
    splits_cluster: np.ndarray  # whether no third entry can make the two the same thing


class ConflictModel:
    """Gives each conflict a weight from 0 to 1, by which a pair's score is multiplied.

    Args:
        profiles: The profile of each field, in the order of the columns of the levels.
        exempt: For each field, whether its conflicts are to be ignored.
        links: Whether the entries of a pair come from two tables.
    """

    def __init__(self, profiles: Sequence[Profile], exempt: Sequence[bool], *, links: bool) -> None:
        self._roles = np.array([profile.role for profile in profiles], dtype=object)
        self._kinds = np.array([profile.kind.value for profile in profiles])
        self._is_exempt = np.array(exempt)
        self._is_name = self._has_role(Role.NAME, Role.PERSON)
        self._is_text = np.isin(self._kinds, [Kind.TEXT.value, Kind.ORGANISATION.value])
        self._links = links
        self._is_noisy = np.zeros(len(profiles), bool)  # whether a field is often mistyped
        self.weights = np.full((len(profiles), _UNSUPPORTED + 1), MIN_WEIGHT)
        self.weights[:, Level.MISSING] = 1
        self._is_settled = np.zeros(self.weights.shape, bool)  # whether the labels agree that a conflict is decisive

    def fit(self, levels: np.ndarray, copies: int, entries: int, has_unique_name: np.ndarray) -> None:
        """Fit the weights to the pairs of each entry with its most similar partner.

        Args:
            levels: The result of `compare_fields` for those pairs that are similar enough to match.
            copies: How many more entries have an equal partner.
            entries: How many entries the table has.
            has_unique_name: For each pair, whether no other entry of the two tables has its name. Such a link is
                as good as a pair with a typo, because there is no neighbour to mistake it for.
        """
        conflicts = self._conflicts(levels)
        total = len(levels) + copies
        self._is_noisy = (levels & TYPO > 0).sum(axis=0) >= max(_PSEUDO_COUNT, _NOISY_FRACTION * total)
        is_witness = self._witnesses(levels, conflicts, has_unique_name)
        is_loose = (levels % TYPO == Level.EXTRA) | (levels % TYPO == Level.REWORDED)
        is_loose &= ~self._has_role(Role.DESCRIPTION)
        are_like_neighbours = (conflicts > 0).any(axis=1) & ~is_loose.any(axis=1)
        suspicion = 0 if self._links else are_like_neighbours.sum() / max(total, 1)
        pseudo_fraction = np.interp(suspicion, [0, 1], [_PSEUDO_FRACTION, _SUSPICIOUS_PSEUDO_FRACTION])
        bias = np.interp(suspicion, [0, 1], [_SELECTION_BIAS, _SUSPICIOUS_SELECTION_BIAS])
        witnesses = is_witness.sum(axis=0) + _PSEUDO_COUNT + pseudo_fraction * total
        own_votes = 1 if self._links else 2  # a pair is no witness for itself, and both its entries may have named it

        looseness = is_loose.sum(axis=0) / (total + _PSEUDO_COUNT)
        is_worded = self._links & self._is_text & self._has_role(Role.NAME)
        least_rate = np.where(is_worded, _CHANCE_OF_SUBSTITUTION * looseness**2, 0)
        for level in range(Level.EXTRA, _UNSUPPORTED + 1):
            found = conflicts == level
            duplicate_rate = np.maximum((found & is_witness).sum(axis=0) - own_votes, 0) / witnesses
            duplicate_rate = np.maximum(np.minimum(duplicate_rate, self._highest_rates(level)), least_rate)
            overall_rate = np.maximum(found.sum(axis=0), 1) / max(total, 1)
            self.weights[:, level] = np.clip(bias * duplicate_rate / overall_rate, MIN_WEIGHT, 1)

        # No typo shows that a reworded name is a duplicate, so its weight follows the fraction of duplicates.
        with_duplicate = ((conflicts < Level.REWORDED).all(axis=1).sum() + copies) / (entries + _PSEUDO_COUNT)
        weights = self.weights[:, Level.REWORDED]
        weights[self._is_name] = np.clip(_SELECTION_BIAS * with_duplicate, weights[self._is_name], 1)

    def _witnesses(self, levels: np.ndarray, conflicts: np.ndarray, has_unique_name: np.ndarray) -> np.ndarray:
        """Return a mask of shape (pairs, fields): whether a pair shows how duplicates differ in that field."""
        is_short = ~self._has_role(Role.DESCRIPTION)
        is_witness = ((levels & TYPO > 0) & (levels % TYPO <= Level.EXTRA) & is_short).any(axis=1)
        is_reworded = ((levels % TYPO == Level.REWORDED) & is_short).any(axis=1)
        if self._links:
            is_witness |= is_reworded
            is_witness |= has_unique_name & (conflicts[:, self._is_name] < Level.OTHER_WORD).all(axis=1)
        # Another way of writing only shows another source. That explains another category, but not another date.
        is_respelled = (levels & RESPELLED > 0).any(axis=1)
        is_wording = (self._is_text & self._has_role(Role.ATTRIBUTE)) | (self._kinds == Kind.LIST.value)
        is_amount = self._kinds == Kind.AMOUNT.value
        return np.asarray(
            is_witness[:, None] | (is_respelled[:, None] & is_wording) | (is_reworded[:, None] & is_amount)
        )

    def _highest_rates(self, level: int) -> np.ndarray:
        """Return for each field the highest rate at which duplicates are believed to have a level of conflict."""
        if level == _UNSUPPORTED:
            return np.zeros(len(self.weights))
        is_identity = self._has_role(Role.NAME, Role.PERSON, Role.BIRTH)
        if not self._is_name.any():
            is_identity |= self._has_role(Role.STREET)
        is_capped = is_identity & (level >= Level.OTHER_WORD)
        if not self._links:
            is_capped |= self._has_role(Role.VARIANT)
        return np.where(is_capped, _MAX_IDENTITY_RATE, 1)

    def learn(self, levels: np.ndarray, labels: np.ndarray) -> None:
        """Move each weight towards the fraction of matches among the labelled similar pairs with that conflict.

        A pair that does not match counts only against its worst conflict. A few matches with different names are
        exceptions, such as marriages, and do not show that other such pairs match.
        """
        conflicts = self._conflicts(levels)
        fields = np.arange(len(self.weights))
        is_worst = self.weights[fields, conflicts].argmin(axis=1)[:, None] == fields
        for level in range(Level.EXTRA, _UNSUPPORTED + 1):
            matches = (conflicts[labels] == level).sum(axis=0)
            others = ((conflicts == level) & is_worst)[~labels].sum(axis=0)
            prior = _LABEL_PSEUDO_COUNT * self.weights[:, level]
            learned = (_LABEL_BIAS * matches + prior) / (matches + others + _LABEL_PSEUDO_COUNT)
            is_exception = self._is_name & (level >= Level.OTHER_WORD) & (matches < _SETTLING_LABELS)
            highest = np.where(is_exception, np.maximum(self.weights[:, level], _DOUBTFUL_WEIGHT), 1)
            self.weights[:, level] = np.clip(learned, MIN_WEIGHT, highest)
            self._is_settled[:, level] = (matches == 0) & (others >= _SETTLING_LABELS)

    def weigh(self, levels: np.ndarray) -> Weighed:
        """Weigh the conflicts of some pairs. `levels` is the result of `compare_fields`."""
        conflicts = self._conflicts(levels)
        weights = self.weights[np.arange(len(self.weights)), conflicts]
        is_refused = weights < 0.5
        splits_cluster = (is_refused & (levels % TYPO >= Level.NEAR) & ~self._may_be_typos(levels)).any(axis=1)
        levels = levels % TYPO
        is_other = is_refused & (levels >= Level.OTHER_WORD)
        has_other_name = is_other[:, self._is_name].any(axis=1)
        has_other_number = (is_other & (levels == Level.OTHER_NUMBER))[:, self._is_name].any(axis=1)
        is_clear = has_other_number | (has_other_name & is_other[:, ~self._is_name].any(axis=1))
        is_clear |= (is_refused & self._is_settled[np.arange(len(self.weights)), conflicts]).any(axis=1)
        is_clear |= self._are_other_people(levels, conflicts, is_refused)
        deciding = (weights - 1e-6 * self._is_name).argmin(axis=1)
        return Weighed(weights.min(axis=1), deciding, is_clear, splits_cluster)

    def _are_other_people(self, levels: np.ndarray, conflicts: np.ndarray, is_refused: np.ndarray) -> np.ndarray:
        """Return which pairs have another name, and also another birth date, email or identifier."""
        has_other_name = ((conflicts == _UNSUPPORTED) & is_refused)[:, self._has_role(Role.PERSON)].any(axis=1)
        is_personal = self._has_role(Role.BIRTH, Role.EMAIL, Role.IDENTIFIER) & ~self._is_exempt
        return np.asarray(has_other_name & (levels[:, is_personal] >= Level.OTHER_WORD).any(axis=1))

    def _may_be_typos(self, levels: np.ndarray) -> np.ndarray:
        """Return which conflicts may be two different misspellings of one value."""
        is_word = levels % TYPO < Level.OTHER_NUMBER
        is_close = (levels & CLOSE > 0) & self._is_noisy.any() & self._is_name.any()
        is_close &= is_word | ~self._has_role(Role.NAME, Role.VARIANT, Role.ATTRIBUTE)
        return np.asarray(is_close | (is_word & self._is_noisy & self._has_role(Role.NAME, *_ADDRESS)))

    def name_conflicts(self, levels: np.ndarray) -> np.ndarray:
        """Return a mask of shape (pairs, fields) that marks the conflicts in names, whatever their weights."""
        return np.asarray((self._conflicts(levels) >= Level.NEAR) & self._is_name)

    def _has_role(self, *roles: Role) -> np.ndarray:
        return np.array([role in roles for role in self._roles], bool)

    def _conflicts(self, levels: np.ndarray) -> np.ndarray:
        """Return the level of each conflict that counts, and 0 for every other field of each pair."""
        levels = np.where(self._is_exempt, Level.MISSING, levels % TYPO)
        is_text = self._is_text
        counts = levels >= Level.NEAR
        counts |= (levels == Level.REWORDED) & ~(self._is_name & self._links)
        if not self._links:  # two tables seldom say equally much
            counts |= (levels == Level.EXTRA) & (is_text | (self._kinds == Kind.CODE.value))
        counts &= ~self._has_role(Role.DESCRIPTION) | ((levels == Level.OTHER_WORD) & (self._kinds == Kind.LIST.value))

        def agree(*roles: Role, up_to: Level = Level.EXTRA) -> np.ndarray:
            own = levels[:, self._has_role(*roles)]
            is_agreed = (own > Level.MISSING) & (own <= up_to)
            is_region = self._roles[self._has_role(*roles)] == Role.REGION
            return np.asarray((is_agreed & ~is_region).any(axis=1) & (own <= up_to).all(axis=1))

        def excuse(where: np.ndarray, fields: np.ndarray, up_to: Level = Level.OTHER_NUMBER) -> None:
            counts[where[:, None] & fields & (levels <= up_to)] = False

        are_people = self._has_role(Role.PERSON).any()
        for role, groups in (_EXCUSES_FOR_PEOPLE if are_people else _EXCUSES_FOR_THINGS).items():
            excuse(np.any([agree(*group) for group in groups], axis=0), self._has_role(role))
        if are_people:
            # A household shares its address and phone, and often its email. Only these belong to one person.
            has_other_birth = (levels[:, self._has_role(Role.BIRTH)] > Level.NEAR).any(axis=1)
            is_supported = agree(Role.BIRTH) | agree(Role.IDENTIFIER) | (agree(Role.EMAIL) & ~has_other_birth)
            has_same_name = agree(Role.PERSON, up_to=Level.NEAR)
            excuse(agree(Role.PERSON) | agree(Role.IDENTIFIER), self._has_role(Role.BIRTH), up_to=Level.NEAR)
            is_born_then = has_same_name & agree(Role.BIRTH, up_to=Level.NEAR)
            excuse(is_born_then, self._has_role(Role.IDENTIFIER), up_to=Level.NEAR)
            excuse(is_born_then | (has_same_name & agree(Role.IDENTIFIER, up_to=Level.NEAR)), self._has_role(*_ADDRESS))
            excuse(agree(Role.BIRTH), self._has_role(Role.ATTRIBUTE) & is_text)
        else:
            is_supported = agree(*_ADDRESS) | agree(Role.PHONE) | agree(Role.EMAIL) | agree(Role.IDENTIFIER)
            excuse(agree(Role.PHONE) | agree(Role.EMAIL), self._has_role(Role.STREET), up_to=Level.NEAR)
            excuse(agree(Role.NAME) & agree(*_ADDRESS), self._has_role(Role.IDENTIFIER), up_to=Level.NEAR)
        is_spelled = is_text | (self._kinds == Kind.PERSON.value)
        excuse(is_supported, self._is_name & is_spelled, up_to=Level.NEAR)

        is_unsupported = (levels == Level.OTHER_NUMBER) | ((levels == Level.OTHER_WORD) & ~is_supported[:, None])
        is_unsupported |= (levels == Level.NEAR) & ~is_spelled
        return np.asarray(np.where(is_unsupported & self._is_name, _UNSUPPORTED, levels) * counts)
