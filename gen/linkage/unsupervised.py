"""Scores the pairs of a table that has no run, by their similarity and then by their conflicts."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from gen.linkage.blocking import pair_keys, ranks
from gen.linkage.columns import WHOLE, Column
from gen.linkage.comparison import Level
from gen.linkage.conflicts import MIN_WEIGHT, ConflictModel
from gen.linkage.fields import ENOUGH_STRENGTH, TYPO, Field, compare_fields, field_strengths
from gen.linkage.normalisation import Kind
from gen.linkage.similarity import InBlocks, SimilarityModel

# Values of `Scores.deciding` that are not the index of a field.
NO_CONFLICT = -1
AMBIGUOUS = -2
TOO_LITTLE = -3
EQUAL = -4  # in standard form

_PAIRS_PER_BLOCK = 2**15
_MIN_COMPARED_SCORE = 0.02  # a pair that scores less by its similarity is not compared field by field
_MIN_COMPARED_SIMILARITY = 0.3  # but each entry's closest pair is, from this similarity
# The least score of a pair that agrees in every field, and of one in which every difference is explained.
_AGREEING_SCORE = 0.98
_EXPLAINED_SCORE = 0.8
_TIE = 0.01  # two similarities that are closer than this do not choose between two partners
_UNDECIDED_SCORE = 0.4


class Scores(NamedTuple):
    """The scores of some pairs. Each array has an item for each pair."""

    final: np.ndarray
    by_similarity: np.ndarray  # what the score would be without the conflicts
    deciding: np.ndarray  # the index of the field that lowered the score most, or one of the constants above
    is_clear: np.ndarray  # whether the two entries are plainly different things

    @classmethod
    def plain(cls, scores: np.ndarray) -> "Scores":
        """Return scores that no conflict has lowered."""
        return cls(scores, scores.copy(), np.full(len(scores), NO_CONFLICT, np.int16), np.zeros(len(scores), bool))


class TableScorer:
    """Scores pairs of entries with models that are fitted to the table itself.

    Args:
        fields: The fields that both entries of a pair can have.
        columns: The columns that the similarity is measured on.
        may_differ: The fields in which a conflict does not count.
        linked: With two tables, the number of entries of the first. They come before those of the second.
        in_blocks: Does some work block by block, and may keep its results.
    """

    def __init__(
        self,
        fields: Mapping[str, Field],
        columns: Mapping[str, Column],
        may_differ: Collection[str],
        linked: int | None,
        in_blocks: InBlocks,
    ) -> None:
        self._fields = fields
        self._linked = linked
        self._in_blocks = in_blocks
        self._may_differ = np.array([name in may_differ for name in fields])
        profiles = [field.profile for field in fields.values()]
        self._strengths = np.array(field_strengths(profiles))
        self._is_name = np.array([profile.is_name for profile in profiles])
        amounts = [name for name in columns if name in fields and fields[name].profile.kind is Kind.AMOUNT]
        amounts = [name for name in amounts if linked and name not in may_differ]
        self.similarity = SimilarityModel(columns, may_differ, amounts, linked, in_blocks)
        self.conflicts = ConflictModel(profiles, self._may_differ.tolist(), links=linked is not None)

    def fit(self, candidates: np.ndarray, has_copy: np.ndarray, labelled: np.ndarray, labels: np.ndarray) -> Scores:
        """Fit the models and score the candidates.

        Args:
            candidates: Pairs of entries, in shape (pairs, 2).
            has_copy: For each entry, whether it stands for several equal rows of its table.
            labelled: Pairs that the user has labelled, in shape (pairs, 2).
            labels: Whether each of those matches.

        Returns:
            The scores of the candidates.
        """
        labelled_levels = self._levels(labelled)
        # A pair with a conflict in the name teaches the weight of that conflict, and nothing about similarity.
        is_plain = ~self.conflicts.name_conflicts(labelled_levels).any(axis=1)
        by_similarity, similarities = self.similarity.fit(candidates, labelled[is_plain], labels[is_plain])
        closest = self._closest(candidates, similarities)
        is_compared = by_similarity > _MIN_COMPARED_SCORE
        is_compared[closest[similarities[closest] > _MIN_COMPARED_SIMILARITY]] = True
        compared = np.flatnonzero(is_compared)
        pairs = candidates[compared]
        levels = self._levels(pairs, "Checking fields")
        raised = self._raised(by_similarity[compared], levels)
        self._fit_conflicts(pairs, levels, similarities[compared], raised, has_copy)
        if len(labelled):
            # A non-match says something about its conflict only if nothing else speaks against the pair.
            is_convincing = raised > _EXPLAINED_SCORE
            if self._linked:
                for side in pairs.T:
                    is_convincing &= ranks(side, similarities[compared]) == 0
            is_alike = labels | np.isin(pair_keys(labelled), pair_keys(pairs[is_convincing]))
            self.conflicts.learn(labelled_levels[is_alike], labels[is_alike])

        found = self._weighed(raised, levels)
        if self._linked:
            self._hold_second_choices(pairs, levels, similarities[compared], found)
        else:
            self._hold_behind_neighbours(pairs, levels, similarities[compared], found)
        self._hold_ambiguous(pairs, similarities[compared], found)
        everything = Scores.plain(by_similarity)
        for whole, part in zip(everything, found, strict=True):
            whole[compared] = part
        return everything

    def cluster_scores(self, pairs: np.ndarray) -> np.ndarray:
        """Score pairs for whether they can be in one cluster, which asks less than a match does."""
        levels = self._levels(pairs)
        scores = self._raised(self.similarity.scores(pairs), levels)
        return np.where(self.conflicts.weigh(levels).splits_cluster, 0, scores)

    def _levels(self, pairs: np.ndarray, description: str | None = None) -> np.ndarray:
        return self._in_blocks(description, pairs, lambda block: compare_fields(self._fields, block), _PAIRS_PER_BLOCK)

    def _closest(self, pairs: np.ndarray, similarities: np.ndarray) -> np.ndarray:
        """Return the index of each entry's most similar pair. Of two tables, only the first has closest pairs."""
        sides = 1 if self._linked else 2
        is_closest = ranks(pairs.T[:sides].ravel(), np.tile(similarities, sides)) == 0
        return np.flatnonzero(is_closest) % max(len(pairs), 1)

    def _raised(self, scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Raise the scores of pairs with no unexplained difference, which short or common values would keep low."""
        counted = np.where(self._may_differ & (levels % TYPO > Level.SIMILAR), Level.MISSING, levels % TYPO)
        worst = counted.max(axis=1)
        is_complete = (counted > Level.MISSING)[:, self._is_name & ~self._may_differ].all(axis=1)
        least = np.select([worst == Level.AGREE, worst == Level.SIMILAR], [_AGREEING_SCORE, _EXPLAINED_SCORE], 0)
        least *= is_complete
        return np.asarray(np.maximum(scores, least + _TIE * scores))  # raised pairs keep their order

    def _fit_conflicts(
        self, pairs: np.ndarray, levels: np.ndarray, similarities: np.ndarray, scores: np.ndarray, has_copy: np.ndarray
    ) -> None:
        sides = 1 if self._linked else 2
        owners = pairs.T[:sides].ravel()
        is_closest = ranks(owners, np.tile(similarities, sides)) == 0
        if not self._linked:
            is_closest &= ~has_copy[owners]
        closest = np.flatnonzero(is_closest & np.tile(scores > 0.5, sides)) % max(len(pairs), 1)
        copies = 0 if self._linked else int(has_copy.sum())
        self.conflicts.fit(levels[closest], copies, len(has_copy), self._has_unique_name()[pairs[closest]].all(axis=1))

    def _has_unique_name(self) -> np.ndarray:
        """Return for each entry whether no other entry of its table has the same name."""
        size = len(next(iter(self._fields.values())).of)
        if not (self._linked and self._is_name.any()):
            return np.full(size, WHOLE in self._fields)  # then the names are in columns that are not paired
        names = [field.of for field, is_name in zip(self._fields.values(), self._is_name, strict=True) if is_name]
        keys = np.column_stack([np.arange(size) < self._linked, *names])
        _, inverse, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        return np.asarray(counts[inverse.ravel()] == 1)

    def _weighed(self, scores: np.ndarray, levels: np.ndarray) -> Scores:
        weighed = self.conflicts.weigh(levels)
        has_too_little = (levels > Level.MISSING) @ self._strengths < ENOUGH_STRENGTH
        deciding = np.where(weighed.weights < 1, weighed.deciding, NO_CONFLICT)
        deciding[has_too_little] = TOO_LITTLE
        final = scores * np.where(has_too_little, MIN_WEIGHT, weighed.weights)
        return Scores(final, scores, deciding, weighed.is_clear | has_too_little)

    def _hold_behind_neighbours(
        self, pairs: np.ndarray, levels: np.ndarray, similarities: np.ndarray, scores: Scores
    ) -> None:
        """Lower the score of a reworded name where both entries are more similar to something that they are not."""
        nearest_other = np.zeros(pairs.max(initial=0) + 1)
        is_refused = (scores.by_similarity > 0.5) & (scores.final <= 0.5) & (scores.deciding >= 0)
        np.maximum.at(nearest_other, pairs[is_refused], similarities[is_refused, None])
        is_reworded = (levels % TYPO == Level.REWORDED) & self._is_name & ~self._may_differ
        _hold(scores, is_reworded & (similarities < nearest_other[pairs].max(axis=1))[:, None])

    def _hold_second_choices(
        self, pairs: np.ndarray, levels: np.ndarray, similarities: np.ndarray, scores: Scores
    ) -> None:
        """Lower the score of a link with a conflict in the name, where another entry fits the same partner better."""
        is_conflict = self.conflicts.name_conflicts(levels)
        _hold(scores, is_conflict & (ranks(pairs[:, 1], similarities) > 0)[:, None])

    def _hold_ambiguous(self, pairs: np.ndarray, similarities: np.ndarray, scores: Scores) -> None:
        """Lower the matches of an entry that fits two different things equally well."""
        sides = 1 if self._linked else 2
        matches = np.tile(np.flatnonzero(scores.final > 0.5), sides)
        oriented = pairs[matches]
        oriented[len(matches) // sides :] = oriented[len(matches) // sides :, ::-1]
        order = np.lexsort((-similarities[matches], oriented[:, 0]))
        owners, partners = oriented[order].T
        matches = matches[order]
        best = np.flatnonzero(np.diff(owners, prepend=-1))
        best = best[best + 1 < len(owners)]
        is_tie = (owners[best] == owners[best + 1]) & (
            similarities[matches[best]] - similarities[matches[best + 1]] < _TIE
        )
        tied = best[is_tie]
        rivals = self.conflicts.weigh(self._levels(np.column_stack([partners[tied], partners[tied + 1]])))
        held = np.unique(matches[np.isin(owners, owners[tied[rivals.splits_cluster]])])
        scores.final[held] *= _UNDECIDED_SCORE
        scores.deciding[held] = AMBIGUOUS


def _hold(scores: Scores, is_held: np.ndarray) -> None:
    """Leave some matches undecided. `is_held` has the shape (pairs, fields), and marks the fields that decide."""
    held = np.flatnonzero(is_held.any(axis=1) & (scores.final > _UNDECIDED_SCORE))
    scores.final[held] *= _UNDECIDED_SCORE
    scores.deciding[held] = is_held[held].argmax(axis=1)
