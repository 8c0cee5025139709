"""Holds the scores of a job's pairs, and scores pairs with a run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from gen.linkage.blocking import distinct, pair_keys
from gen.linkage.unsupervised import NO_CONFLICT, Scores
from gen.tasks.base import ComparesEntries
from gen.workflows.dedupe.clusters import Pair
from gen.workflows.dedupe.differ import MustAgree
from gen.workflows.dedupe.journal import Journal
from gen.workflows.dedupe.table import Tables

if TYPE_CHECKING:
    from gen.decoding.generator import Job
    from gen.inference.predictor import Predictor

Judge = Callable[[np.ndarray], np.ndarray]  # scores pairs of entries

_PAIRS_AT_ONCE = 1024
_MIN_CHECKED_SCORE = 0.01  # a pair that scores less is merged in no case, and is not checked against --differ


class ScoredPairs:
    """Holds the candidate pairs in sorted order, with their scores.

    Args:
        pairs: The candidates, in shape (pairs, 2).
        scores: Their scores.
        certain: Pairs that are labelled or equal, which get a score of 1 or 0.
        must_agree: Finds the pairs that `--differ` keeps apart, which get a score of 0.
        threshold: A pair that scores above it matches.
    """

    def __init__(
        self, pairs: np.ndarray, scores: Scores, certain: Mapping[Pair, bool], must_agree: MustAgree, threshold: float
    ) -> None:
        known = as_pairs(certain)
        self.pairs = distinct(np.concatenate([pairs, known]))
        self.threshold = threshold
        self._keys = pair_keys(self.pairs)
        self.scores, self.by_similarity, self.deciding, self.is_clear = Scores.plain(np.zeros(len(self.pairs)))
        positions = self.positions_of(pairs)
        for whole, part in zip((self.scores, self.by_similarity, self.deciding, self.is_clear), scores, strict=True):
            whole[positions] = part

        self.is_certain = np.zeros(len(self.pairs), bool)
        self._settle(self.positions_of(known), list(certain.values()))
        if must_agree:
            checked = np.flatnonzero(self.by_similarity >= min(_MIN_CHECKED_SCORE, threshold))
            self._settle(checked[must_agree.conflicting(self.pairs[checked])], False)
        self.is_match = np.where(self.is_certain, self.scores == 1, self.scores > threshold)

    def _settle(self, positions: np.ndarray, is_match: list[bool] | bool) -> None:
        self.scores[positions] = is_match
        self.by_similarity[positions] = np.maximum(self.by_similarity[positions], is_match)
        self.deciding[positions] = NO_CONFLICT
        self.is_certain[positions] = True

    def positions_of(self, pairs: np.ndarray) -> np.ndarray:
        """Return the position of each of some pairs, which must be among those that are held."""
        return np.searchsorted(self._keys, pair_keys(pairs))

    def threshold_at(self, factor: float) -> float:
        """Return the score that has `factor` times the odds of the threshold."""
        odds = factor * self.threshold
        return odds / (odds + 1 - self.threshold)

    def best_first(self, among: np.ndarray) -> np.ndarray:
        """Return the positions of the pairs that a mask picks, with the best match first."""
        positions = np.flatnonzero(among)
        return positions[np.lexsort((-self.scores[positions], ~(self.is_certain & self.is_match)[positions]))]

    def agreement(
        self, judge: Judge, strictness: float, *, judges_candidates: bool
    ) -> Callable[[list[Pair]], list[bool]]:
        """Return a function that tells whether pairs may be in one cluster.

        Args:
            judge: Scores the pairs that are not held here.
            strictness: Such a pair needs this multiple of the odds that a match needs.
            judges_candidates: Whether the judge is also asked about the candidates that are not certain.
        """

        def agree(given: list[Pair]) -> list[bool]:
            pairs = as_pairs(given)
            positions = self.positions_of(pairs).clip(max=len(self._keys) - 1)
            scores = self.scores[positions]
            is_asked = self._keys[positions] != pair_keys(pairs)
            if judges_candidates:
                is_asked |= ~self.is_certain[positions]
            if is_asked.any():
                scores[is_asked] = judge(pairs[is_asked])
            return list(scores > self.threshold_at(strictness))

        return agree


def as_pairs(pairs: Collection[Pair]) -> np.ndarray:
    """Return pairs as an array of shape (pairs, 2)."""
    return np.array(list(pairs), int).reshape(-1, 2)


class RunJudge:
    """Scores pairs with a run. An entry of unknown tokens matches nothing, because all such texts look alike."""

    def __init__(self, tables: Tables, predictor: Predictor, job: Job, journal: Journal) -> None:
        assert isinstance(predictor.task, ComparesEntries)
        self._task: ComparesEntries = predictor.task
        self._entries = tables.entries
        self._predictor = predictor
        self._job = job
        self._journal = journal
        self.unreadable = {
            table.first + entry
            for table in dict.fromkeys([tables.table, tables.other])
            for entry in predictor.check_readable(self._task.pair(own, "") for own in table.distinct)
        }

    def __call__(self, pairs: np.ndarray, description: str = "Checking clusters") -> np.ndarray:
        return self._journal.in_blocks(description, pairs, self._scores, _PAIRS_AT_ONCE)

    def _scores(self, pairs: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(pairs))
        if asked := [position for position, pair in enumerate(pairs.tolist()) if self.unreadable.isdisjoint(pair)]:
            rows = [self._task.pair(self._entries[first], self._entries[second]) for first, second in pairs[asked]]
            outcomes = self._predictor.outcomes(self._predictor.items(rows), self._job)
            scores[asked] = [self._task.match_score(outcome.prediction) for outcome in outcomes]
            settled = [position for position, outcome in zip(asked, outcomes, strict=True) if not outcome.model_input]
            if scorer := self._task.linkage().scorer:  # its first stage was not trained on a table's near misses
                entries = [(self._entries[first], self._entries[second]) for first, second in pairs[settled]]
                scores[settled] = np.minimum(scores[settled], scorer.among_candidates(entries))
        return scores
