"""The scores of a job's pairs: by a run's cascade, or by a scorer that is fitted to the table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np

from gen.linkage.blocking import distinct, pair_keys
from gen.linkage.columns import WHOLE, Column
from gen.linkage.unsupervised import TableScorer
from gen.tasks.base import ComparesEntries
from gen.utils.console import log
from gen.workflows.dedupe.clusters import Pair
from gen.workflows.dedupe.journal import Journal
from gen.workflows.dedupe.table import Tables

if TYPE_CHECKING:
    from gen.decoding.generator import Job
    from gen.inference.predictor import Predictor

Judge = Callable[[np.ndarray], np.ndarray]

_PAIRS_AT_ONCE = 1024


class ScoredPairs:
    """The candidates in order, with their scores. A labelled pair has its label, and `judge` scores any other.

    A pair that is sampled to confirm the join of two clusters needs `strictness` times the odds that a match needs.
    """

    def __init__(
        self,
        pairs: np.ndarray,
        scores: np.ndarray,
        judge: Judge,
        certain: Mapping[Pair, bool],
        threshold: float,
        strictness: float,
    ) -> None:
        odds = strictness * threshold
        self._agreement_threshold = odds / (odds + 1 - threshold)
        known = as_pairs(certain)
        self.pairs, self._judge, self.threshold = distinct(np.concatenate([pairs, known])), judge, threshold
        self._keys, self.scores = pair_keys(self.pairs), np.empty(len(self.pairs))
        self.is_certain = np.zeros(len(self.pairs), bool)
        self.scores[np.searchsorted(self._keys, pair_keys(pairs))] = scores
        places = np.searchsorted(self._keys, pair_keys(known))
        self.scores[places], self.is_certain[places] = list(certain.values()), True
        self.is_match = np.where(self.is_certain, self.scores == 1, self.scores > threshold)

    def surest_first(self, among: np.ndarray) -> np.ndarray:
        """The places of the pairs that a mask picks."""
        places = np.flatnonzero(among)
        return places[np.lexsort((-self.scores[places], ~(self.is_certain & self.is_match)[places]))]

    def agree(self, given: list[Pair]) -> list[bool]:
        """Whether each pair may be of one cluster."""
        keys = pair_keys(pairs := as_pairs(given))
        places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        scores, is_new = self.scores[places], self._keys[places] != keys
        if is_new.any():
            scores[is_new] = self._judge(pairs[is_new])
        return list(scores > self._agreement_threshold)


def as_pairs(pairs: Collection[Pair]) -> np.ndarray:
    return np.array(list(pairs), int).reshape(-1, 2)


def by_table(
    tables: Tables, columns: Mapping[str, Column], pairs: np.ndarray, labels: Mapping[Pair, bool], journal: Journal
) -> tuple[np.ndarray, Judge]:
    """The scores of the pairs, and a judge of others."""
    scorer = TableScorer(columns, tables.other.first if tables.links else None, journal.in_blocks)
    if not len(pairs):
        return np.empty(0), lambda others: np.zeros(len(others))
    scores = scorer.fit(pairs, as_pairs(labels), np.array(list(labels.values())))
    if len(weights := scorer.field_weights()) > 1:
        named = (
            f"{'all together' if name == WHOLE else name} {weights[name]:.0%}"
            for name in sorted(weights, key=lambda name: -weights[name])
        )
        log.info(f"The weights of the fields are: {', '.join(named)}.")
    return scores, scorer.scores


class RunJudge:
    """Scores pairs as `gen generate` does. Unknown tokens make any two texts look alike, so those match nothing."""

    def __init__(self, tables: Tables, predictor: Predictor, job: Job, journal: Journal) -> None:
        assert isinstance(predictor.task, ComparesEntries)
        self._task: ComparesEntries = predictor.task
        self._entries, self._predictor, self._job, self._journal = tables.entries, predictor, job, journal
        self.unreadable = {
            table.first + entry
            for table in dict.fromkeys([tables.table, tables.other])
            for entry in predictor.check_readable(self._task.pair(each, "") for each in table.distinct)
        }

    def __call__(self, pairs: np.ndarray, description: str = "Checking clusters") -> np.ndarray:
        return self._journal.in_blocks(description, pairs, self._scores, _PAIRS_AT_ONCE)

    def _scores(self, pairs: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(pairs))
        if asked := [place for place, pair in enumerate(pairs.tolist()) if self.unreadable.isdisjoint(pair)]:
            rows = [self._task.pair(self._entries[first], self._entries[second]) for first, second in pairs[asked]]
            outcomes = self._predictor.outcomes(self._predictor.items(rows), self._job)
            scores[asked] = [self._task.match_score(each.prediction) for each in outcomes]
            settled = [place for place, each in zip(asked, outcomes, strict=True) if not each.model_input]
            if scorer := self._task.linkage().scorer:  # whose first trees have not met a table's near misses
                entries = [(self._entries[first], self._entries[second]) for first, second in pairs[settled]]
                scores[settled] = np.minimum(scores[settled], scorer.among_candidates(entries))
        return scores
