"""Finds the pairs of a job that are worth scoring."""

from collections.abc import Collection, Mapping
from functools import cache

import numpy as np

from gen.config.schema import Config
from gen.linkage.blocking import Blocker, distinct, ranks
from gen.linkage.columns import LONG_FIELD_LENGTH, WHOLE, Column, field_texts
from gen.linkage.vectors import nearest_vectors
from gen.tasks.base import Linkage
from gen.workflows.dedupe.journal import Journal
from gen.workflows.dedupe.table import Tables

_OVERSAMPLING = 3  # candidates that the cheap scorer screens, for each one that is kept
_ROWS_AT_ONCE = 1024
_TEXTS_AT_ONCE = 1024
_PAIRS_AT_ONCE = 2**15
_REVERSE_CANDIDATES = 2  # entries of the first table that are found for each candidate from the second
_CANDIDATES_BY_READING = 5


class Candidates:
    """Finds similar entries.

    Args:
        tables: The tables of the job.
        config: Its settings.
        journal: Keeps the finished work.
        among: The entries to search, or None for all. Pairs then hold positions in this array.
        ignored: Fields that are not looked at.
        may_differ: Fields that are not part of the whole entry.
    """

    def __init__(
        self,
        tables: Tables,
        config: Config,
        journal: Journal,
        among: np.ndarray | None = None,
        ignored: Collection[str] = (),
        may_differ: Collection[str] = (),
    ) -> None:
        self._tables = tables
        self._config = config
        self._journal = journal
        among = np.arange(len(tables.entries)) if among is None else among
        self._groups = tables.groups[among]
        self._own = np.flatnonzero(among < len(tables.table.distinct))
        self._others = np.flatnonzero(among >= tables.other.first)
        self.columns = _columns(tables, among, ignored, may_differ, config.language)

    def nearest(self, k: int, linkage: Linkage, *, by_reading: bool = False) -> np.ndarray:
        """Pair each entry with its `k` nearest by letters, and with more by reading, by sound and by meaning."""
        whole = self.columns[WHOLE]
        found = [self._by_terms("Finding candidates", self.columns, self._own, self._others, k)]
        if by_reading or linkage.by_sound:
            found += map(self._by_reading, self._names_in_two_scripts())
        if linkage.by_sound:
            found.append(self._by_terms("Finding by sound", {WHOLE: whole.by_sound()}, self._own, self._others, k))
        if linkage.encoder and len(self._own) and len(self._others):
            vectors = self._embedded(whole, linkage.encoder, linkage.encoder_key)
            found.append(nearest_vectors(vectors, self._own, self._others, self._groups, k))
        return distinct(np.sort(np.concatenate(found), axis=1))

    def screened(self, k: int, linkage: Linkage) -> np.ndarray:
        """Return the pairs for a run to judge. Its cheap scorer, if it has one, picks them from a larger set."""
        entries = self._tables.entries
        scorer = linkage.scorer
        if not (scorer and all(map(scorer.knows, entries))):
            return self.nearest(k, linkage)

        def screen(block: np.ndarray) -> np.ndarray:
            return scorer.among_candidates([(entries[first], entries[second]) for first, second in block.tolist()])

        pairs = self.nearest(_OVERSAMPLING * k, linkage)
        scores = self._journal.in_blocks("Screening", pairs, screen, _PAIRS_AT_ONCE)
        sides = 1 if self._tables.links else 2
        rank = ranks(pairs.T[:sides].ravel(), np.tile(scores, sides)).reshape(sides, -1).min(axis=0)
        # An entry keeps its best pair even if the score is low, because the output shows it as the partner.
        return np.asarray(pairs[(rank == 0) | ((rank < k) & (scores > scorer.share_of_matches))])

    def with_reverse_candidates(self, pairs: np.ndarray) -> np.ndarray:
        """Add the entries of the first table that are nearest to the candidates from the second."""
        rivals = self._by_terms("Finding rivals", self.columns, np.unique(pairs[:, 1]), self._own, _REVERSE_CANDIDATES)
        return distinct(np.concatenate([pairs, rivals[:, ::-1]]))

    def _names_in_two_scripts(self) -> list[Column]:
        fields = self._tables.fields
        names = [name for name in self.columns if name in fields and fields[name].profile.is_name]
        return [self.columns[name] for name in names or [WHOLE] if self.columns[name].mixes_scripts]

    def _by_reading(self, column: Column) -> np.ndarray:
        """Pair each name in kana with those in other scripts that are read alike, and the other way round."""
        is_kana = column.is_kana[column.of]
        readings = {WHOLE: column.by_reading()}
        found = [
            self._by_terms(
                "Finding by reading",
                readings,
                self._own[is_kana[self._own] == from_kana],
                self._others[is_kana[self._others] != from_kana],
                _CANDIDATES_BY_READING,
            )
            for from_kana in (True, False)
        ]
        return np.concatenate(found)

    def _by_terms(
        self, description: str, columns: Mapping[str, Column], entries: np.ndarray, among: np.ndarray, k: int
    ) -> np.ndarray:
        if not (len(entries) and len(among)):
            return np.empty((0, 2), int)
        blocker = cache(lambda: Blocker(columns, among, self._groups))  # a job that is resumed may not need it
        return self._journal.in_threads(
            description, entries, lambda block: blocker().neighbours(block, k), _ROWS_AT_ONCE
        )

    def _embedded(self, column: Column, name: str, key: str) -> np.ndarray:
        from gen.models.sentences import SentenceEncoder

        encoder = SentenceEncoder(name, self._config, key)

        def encode(values: np.ndarray) -> np.ndarray:
            return encoder.encode([column.written[value] for value in values])

        return self._journal.in_blocks("Encoding", np.arange(len(column.values)), encode, _TEXTS_AT_ONCE)[column.of]


def _columns(
    tables: Tables, among: np.ndarray, ignored: Collection[str], may_differ: Collection[str], language: str
) -> dict[str, Column]:
    """Return a column for each field that both tables have, and one for the whole entry."""
    # A field of `--same` tells no two candidates apart.
    left_out = (*tables.table.columns.same, *ignored)
    names = [name for name in tables.fields if name not in left_out] or list(tables.fields)
    records = [tables.records[entry] for entry in among.tolist()]
    own = {
        name: Column(field_texts(records, name), language, standard=tables.fields[name].subset(among).texts())
        for name in names
    }
    if len(own) < 2:
        return {WHOLE: next(iter(own.values()), None) or Column([], language)}
    shared = {name: column for name, column in own.items() if name in tables.shared_fields}
    # A long description would drown what names an entry.
    short = [name for name, column in own.items() if column.mean_length <= LONG_FIELD_LENGTH]
    parts = short if any(name in short for name in shared) else names
    parts = [name for name in parts if name not in may_differ] or parts
    written = [" ".join(filter(None, map(record.get, parts))) for record in records]
    standard = zip(*(tables.fields[name].subset(among).texts() for name in parts), strict=True)
    return shared | {WHOLE: Column(written, language, standard=[" ".join(filter(None, row)) for row in standard])}
