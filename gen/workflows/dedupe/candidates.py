"""The pairs of a job that are worth scoring."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from gen.config.schema import Config
from gen.linkage.blocking import Blocker, distinct, ranks
from gen.linkage.columns import WHOLE, Column, columns_of, long_fields
from gen.linkage.vectors import nearest_vectors
from gen.tasks.base import Linkage
from gen.workflows.dedupe.journal import Journal
from gen.workflows.dedupe.table import Tables

_OVERSAMPLING = 3  # candidates that the cheap scorer screens, for each one that is kept
_ROWS_AT_ONCE = 1024
_TEXTS_AT_ONCE = 1024
_PAIRS_AT_ONCE = 2**15
_REVERSE_CANDIDATES = 2  # entries of the first table that are found for each candidate from the second


class Candidates:
    def __init__(self, tables: Tables, config: Config, journal: Journal) -> None:
        self._tables, self._config, self._journal = tables, config, journal
        self.columns = _columns(tables, config.language)

    def nearest(self, k: int, how: Linkage) -> np.ndarray:
        """Each entry with its `k` nearest by letters, and as many by sound and by meaning where the task asks."""
        own, others, whole = self._tables.table.numbers, self._tables.other.numbers, self.columns[WHOLE]
        found = [self._by_terms("Finding candidates", self.columns, own, others, k)]
        if how.by_sound:
            found.append(self._by_terms("Finding by sound", {WHOLE: whole.by_sound()}, own, others, k))
        if how.encoder and len(own) and len(others):
            found.append(
                nearest_vectors(
                    self._embedded(whole, how.encoder, how.encoder_key), own, others, self._tables.groups, k
                )
            )
        return distinct(np.sort(np.concatenate(found), axis=1))

    def screened(self, k: int, how: Linkage) -> np.ndarray:
        """Those for a run to judge: of several times as many, each entry's `k` that its cheap scorer likes best."""
        entries, scorer = self._tables.entries, how.scorer
        if not (scorer and all(map(scorer.knows, entries))):
            return self.nearest(k, how)

        def screen(block: np.ndarray) -> np.ndarray:
            return scorer.among_candidates([(entries[first], entries[second]) for first, second in block.tolist()])

        pairs = self.nearest(_OVERSAMPLING * k, how)
        scores = self._journal.in_blocks("Screening", pairs, screen, _PAIRS_AT_ONCE)
        sides = 1 if self._tables.links else 2
        places = ranks(pairs.T[:sides].ravel(), np.tile(scores, sides)).reshape(sides, -1).min(axis=0)
        # An entry keeps its best however poor, to show as its partner.
        return np.asarray(pairs[(places == 0) | ((places < k) & (scores > scorer.share_of_matches))])

    def with_reverse_candidates(self, pairs: np.ndarray) -> np.ndarray:
        """Also the entries of the first table that are nearest to the candidates from the second."""
        others, own = np.unique(pairs[:, 1]), self._tables.table.numbers
        rivals = self._by_terms("Finding rivals", self.columns, others, own, _REVERSE_CANDIDATES)
        return distinct(np.concatenate([pairs, rivals[:, ::-1]]))

    def _by_terms(
        self, description: str, columns: Mapping[str, Column], entries: np.ndarray, among: np.ndarray, k: int
    ) -> np.ndarray:
        if not (len(entries) and len(among)):
            return np.empty((0, 2), int)
        blocker = cache(lambda: Blocker(columns, among, self._tables.groups))  # a job that goes on may not need it
        return self._journal.in_blocks(
            description, entries, lambda block: blocker().neighbours(block, k), _ROWS_AT_ONCE
        )

    def _embedded(self, column: Column, name: str, key: str) -> np.ndarray:
        from gen.models.sentences import SentenceEncoder

        encoder = SentenceEncoder(name, self._config, key)

        def encode(values: np.ndarray) -> np.ndarray:
            return encoder.encode([column.written[value] for value in values])

        return self._journal.in_blocks("Encoding", np.arange(len(column.values)), encode, _TEXTS_AT_ONCE)[column.of]


def _columns(tables: Tables, language: str) -> dict[str, Column]:
    """A field of `--same` tells no two candidates apart."""
    same, records = tables.table.same, tables.records
    fields = list(dict.fromkeys(name for record in records for name in record if name not in same))
    if len(fields) < 2:
        return columns_of(records, [], same if fields else (), language)
    long = set(long_fields(records, fields))
    shared = [name for name in tables.shared_fields if name not in same]
    left_out = [*same, *long] if any(name not in long for name in shared) else same
    return columns_of(records, shared, left_out, language)
