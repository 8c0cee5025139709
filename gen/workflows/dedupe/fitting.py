"""Scores the pairs of a job that has no run, with models that are fitted to its tables."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from gen.config.schema import Config
from gen.linkage import similarity
from gen.linkage.columns import WHOLE, Column
from gen.linkage.fields import ENOUGH_STRENGTH, Field, field_strengths
from gen.linkage.kinds import Profile, Role, sample_of
from gen.linkage.normalisation import Kind, Value
from gen.linkage.unsupervised import EQUAL, Scores, TableScorer
from gen.tasks.base import Linkage
from gen.utils.console import log
from gen.workflows.dedupe.candidates import Candidates
from gen.workflows.dedupe.clusters import Pair
from gen.workflows.dedupe.journal import Journal
from gen.workflows.dedupe.scoring import as_pairs
from gen.workflows.dedupe.table import Tables

_MIN_ROWS_FOR_LISTS = 20  # fewer say too little about whether a list belongs to the thing or to the row
_MIN_REPEATED_FRACTION = 0.2


class TableJudge:
    """Finds and scores the candidates of a table without a run.

    Entries that are equal in standard form are searched and scored once, through the first of them. Otherwise the
    many spellings of one value would fill each other's candidates, and a large cluster would fall into pieces.

    Args:
        tables: The tables of the job.
        config: Its settings.
        journal: Keeps the finished work.
        may_differ: The fields in which a conflict does not count.
    """

    def __init__(self, tables: Tables, config: Config, journal: Journal, may_differ: Collection[str]) -> None:
        self._tables = tables
        differ = tables.table.columns.differ
        fields = {name: field for name, field in tables.shared_fields.items() if name not in tables.table.columns.same}
        ignored = _rough_coordinates(fields)
        if not tables.links:
            ignored += _incidental_lists({name: fields[name] for name in fields if name not in ignored}, differ)
        fields = {name: field for name, field in (fields or tables.shared_fields).items() if name not in ignored}
        self._among, self._positions = _representatives(tables, fields)
        self._candidates = Candidates(tables, config, journal, self._among, ignored, may_differ)
        columns = self._candidates.columns
        fields = {name: field.subset(self._among) for name, field in fields.items()}
        if len(tables.shared_fields) < len(tables.fields) and not _has_name(fields.values()):
            fields[WHOLE] = _as_description(columns[WHOLE])
        self.field_names = list(fields)
        linked = tables.other.first if tables.links else None
        self._scorer = TableScorer(fields, columns, may_differ, linked, journal.in_threads) if fields else None

    def score_candidates(self, k: int, linkage: Linkage, labels: Mapping[Pair, bool]) -> tuple[np.ndarray, Scores]:
        """Find each entry's `k` candidates, fit the models to them and to the labels, and return them with scores."""
        pairs = self._candidates.nearest(max(k, similarity.CANDIDATES), linkage, by_reading=True)
        if self._tables.links:
            pairs = self._candidates.with_reverse_candidates(pairs)
        scores = Scores.plain(np.empty(0))
        if self._scorer and len(pairs):
            labelled = np.sort(self._positions[as_pairs(labels)], axis=1)
            is_useful = labelled[:, 0] != labelled[:, 1]
            is_match = np.array(list(labels.values()), bool)
            scores = self._scorer.fit(pairs, self._has_copy(), labelled[is_useful], is_match[is_useful])
            _log_weights(self._scorer.similarity.field_weights())
        else:
            self._scorer = None
        equal = np.column_stack([self._among[self._positions], np.arange(len(self._positions))])
        equal = equal[equal[:, 0] != equal[:, 1]]
        of_equal = Scores.plain(np.ones(len(equal)))
        of_equal.deciding[:] = EQUAL
        joined = zip(scores, of_equal, strict=True)
        return np.concatenate([self._among[pairs], equal]), Scores(*map(np.concatenate, joined))

    def __call__(self, pairs: np.ndarray) -> np.ndarray:
        """Return for each pair a score for whether its entries can be in one cluster."""
        pairs = self._positions[pairs]
        scores = (pairs[:, 0] == pairs[:, 1]).astype(float)
        if self._scorer:
            scores[scores == 0] = self._scorer.cluster_scores(pairs[scores == 0])
        return np.asarray(scores)

    def _has_copy(self) -> np.ndarray:
        """Return for each representative entry whether it stands for several rows."""
        row_counts = [len(rows) for rows in self._tables.table.rows_of.values()]
        return np.bincount(self._positions[: len(row_counts)], row_counts, len(self._among)) > 1


def _has_name(fields: Iterable[Field]) -> bool:
    return any(field.profile.is_name for field in fields)


def _as_description(column: Column) -> Field:
    return Field(Profile(Kind.TEXT, Role.DESCRIPTION), list(map(Value, column.values)), column.of, column.of)


def _representatives(tables: Tables, fields: Mapping[str, Field]) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of each set of equal entries, and for every entry the position of its set among them."""
    entries = np.arange(len(tables.entries))
    if tables.links or not fields:
        return entries, entries
    values = np.column_stack([field.of for field in fields.values()])
    says_enough = (values > 0) @ np.array(field_strengths(field.profile for field in fields.values())) > ENOUGH_STRENGTH
    others = [tables.groups, np.where(says_enough, -1, entries), *(field.of for field in tables.differ_fields.values())]
    firsts = _first_equal([*values.T, *others])
    among = np.flatnonzero(firsts == entries)
    return among, np.searchsorted(among, firsts)


def _first_equal(columns: list[np.ndarray]) -> np.ndarray:
    """Return for each entry the first entry that has the same item in every array."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        _, firsts, keys = np.unique(keys * (column.max() + 2) + column + 1, return_index=True, return_inverse=True)
    return np.asarray(firsts[keys])


def _rough_coordinates(fields: Mapping[str, Field]) -> list[str]:
    """Return the coordinates that many rows share. A geocoder gives such points when it knows only a town."""
    names = [name for name, field in fields.items() if field.profile.role is Role.GEOCODE]
    if not names or not _has_name(fields.values()):
        return []
    log.info(
        f"Many rows share their values of {', '.join(names)}, so those are only rough and are not compared. "
        f"To keep rows apart by them, add --differ {names[0]}."
    )
    return names


def _incidental_lists(fields: Mapping[str, Field], differ: Collection[str]) -> list[str]:
    """Return the lists that belong to a row and not to its thing, such as the inventors beside a patent's applicant.

    A list is incidental if many entries are equal to another in all other fields, and yet have other items.
    """
    lists = [name for name, field in fields.items() if field.profile.kind is Kind.LIST and name not in differ]
    others = [field for name, field in fields.items() if name not in lists]
    if not (lists and _has_name(others)) or len(others[0].of) < _MIN_ROWS_FOR_LISTS:
        return []
    firsts = _first_equal([field.of for field in others])
    repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
    if len(repeats) < _MIN_REPEATED_FRACTION * len(firsts):
        return []
    pairs = [(entry, firsts[entry]) for entry in sample_of(repeats.tolist())]

    def overlap(field: Field, pair: Pair) -> float:
        first, second = (set(field.values[field.of[entry]].text.split()) for entry in pair)
        return len(first & second) / max(len(first | second), 1)

    incidental = [name for name in lists if np.median([overlap(fields[name], pair) for pair in pairs]) < 0.5]
    if incidental:
        log.info(
            f"Rows that are otherwise equal have other items in {', '.join(incidental)}, so that is not compared. "
            f"To keep such rows apart, add --differ {incidental[0]}."
        )
    return incidental


def _log_weights(weights: Mapping[str, float]) -> None:
    if len(weights) > 1:
        names = sorted(weights, key=lambda name: -weights[name])
        shown = (f"{'all together' if name == WHOLE else name} {weights[name]:.0%}" for name in names)
        log.info(f"The weights of the fields are: {', '.join(shown)}.")
