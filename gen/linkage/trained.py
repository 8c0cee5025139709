"""Trains a run's cheap scorer: boosted trees on the evidence of labelled pairs."""

from collections.abc import Mapping, Sequence
from functools import cache
from random import Random
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel
from scipy.sparse import coo_array

from gen.errors import GenError
from gen.io.entries import Entry
from gen.linkage.blocking import Blocker, distinct
from gen.linkage.columns import (
    LONG_FIELD_LENGTH,
    MAX_FIELDS,
    WHOLE,
    Column,
    TermCounts,
    columns_of,
    field_texts,
    long_fields,
)
from gen.linkage.evidence import LONG_FIELD_MEASURES, MEASURES, PHONETIC_MEASURES, evidence
from gen.linkage.kinds import infer_profiles
from gen.linkage.normalisation import Kind, normalised
from gen.linkage.trees import FOLDS, Forest

EntryPair = Sequence[Entry]

_MAX_PAIRS = 30_000  # more hardly change the trees
_CALIBRATE_BELOW = 4000  # pairs. Trees that are trained on fewer are overconfident
_NEIGHBOURS = 5  # of an entry, from which hard negatives are taken


class TrainedScorer(BaseModel):
    """Scores a pair by itself, with the term counts of the training rows.

    Labelled pairs are often easier than a table's candidates, among which `forest` would find nearly all to match. So
    `screen` is also trained on hard negatives: the candidates among the training entries that no labels join.
    """

    # Version 1 only folds case, width and punctuation. Version 2 puts each field into the standard form of its kind.
    version: Literal[1, 2] = 1
    kinds: dict[str, Kind] = {}
    day_first: list[str] = []  # the fields whose dates start with the day
    language: str
    fields: list[str]
    long_fields: list[str]
    counts: dict[str, dict[str, TermCounts]]
    measures: list[tuple[str, str]]
    forest: Forest
    screen: Forest
    share_of_matches: float  # in what `screen` was trained on

    @classmethod
    def fit(
        cls, pairs: Sequence[EntryPair], labels: Sequence[bool], fields: Sequence[str], language: str, seed: int
    ) -> Self:
        """Train both sets of trees on labelled pairs."""
        if len(fields) > MAX_FIELDS:
            raise GenError(
                f"the records of data.train have {len(fields):,} fields, and the cascade compares up to {MAX_FIELDS}. "
                "Keep only the fields that identify a record, or set match.cascade=false."
            )
        if len(pairs) > _MAX_PAIRS:
            rows = _sample(labels, Random(seed))
            pairs = [pairs[row] for row in rows]
            labels = [labels[row] for row in rows]
        entries, numbered = _numbered(pairs)
        own = list(fields) if len(fields) > 1 else []
        long = long_fields(entries, own)
        profiles = infer_profiles({name: field_texts(entries, name) for name in own})
        kinds = {name: profile.kind for name, profile in profiles.items()}
        day_first = [name for name, profile in profiles.items() if profile.day_first]
        columns = columns_of(entries, own, long, language, standard=_standardised(entries, kinds, day_first))
        negatives = _hard_negatives(columns, numbered[list(labels)], len(pairs), seed)
        measures = _measures(columns)
        found = evidence(columns, measures, np.concatenate([numbered, negatives]))
        return cls(
            version=2,
            kinds=kinds,
            day_first=day_first,
            language=language,
            fields=own,
            long_fields=long,
            counts={name: column.stored() for name, column in columns.items()},
            measures=measures,
            forest=Forest.fit(found[: len(pairs)], labels, seed, calibrate=True),
            screen=Forest.fit(
                found, [*labels, *[False] * len(negatives)], seed, calibrate=len(found) < _CALIBRATE_BELOW
            ),
            share_of_matches=sum(labels) / len(found),
        )

    def probabilities(self, pairs: Sequence[EntryPair]) -> list[float | None]:
        """Return each pair's probability of a match, or None if its fields differ from those in training."""
        scores = self._scores(self.forest, pairs).tolist()
        return [score if all(map(self.knows, pair)) else None for pair, score in zip(pairs, scores, strict=True)]

    def among_candidates(self, pairs: Sequence[EntryPair]) -> np.ndarray:
        """Return the probabilities of `screen`. An average candidate gets about `share_of_matches`."""
        return self._scores(self.screen, pairs)

    def _scores(self, forest: Forest, pairs: Sequence[EntryPair]) -> np.ndarray:
        """Return a forest's probabilities. Only the measures that its trees read are computed."""
        entries, numbered = _numbered(pairs)
        columns = self.columns(entries)
        used = forest.used_measures
        found = np.full((len(pairs), len(self.measures)), np.nan, np.float32)
        found[:, used] = evidence(columns, [self.measures[position] for position in used], numbered)
        return forest.probabilities(found)

    def columns(self, entries: Sequence[Entry]) -> dict[str, Column]:
        """Return the columns of some entries, read in the way that the trees were trained on."""
        standard = _standardised(entries, self.kinds, self.day_first) if self.version > 1 else None
        return columns_of(entries, self.fields, self.long_fields, self.language, self.counts, standard)

    @property
    def hears_sounds(self) -> bool:
        """Whether the scorer compares how values sound."""
        return any(measure in PHONETIC_MEASURES for _, measure in self.measures)

    def knows(self, entry: Entry) -> bool:
        """Return whether an entry has only fields that the scorer was trained on."""
        if not self.fields:
            return isinstance(entry, str) or len(entry) == 1
        return isinstance(entry, dict) and entry.keys() <= set(self.fields)


def _standardised(entries: Sequence[Entry], kinds: Mapping[str, Kind], day_first: Sequence[str]) -> list[Entry]:
    """Return the entries in standard form. A qualifier is kept as a word, and the trees learn what it is worth."""

    @cache
    def standard(name: str, text: str) -> str:
        return " ".join(normalised(text, kinds.get(name, Kind.TEXT), day_first=name in day_first)).strip()

    return [
        standard(WHOLE, entry) if isinstance(entry, str) else {name: standard(name, entry[name]) for name in entry}
        for entry in entries
    ]


def _measures(columns: Mapping[str, Column]) -> list[tuple[str, str]]:
    return [
        (name, measure)
        for name, column in columns.items()
        for measure in (LONG_FIELD_MEASURES if column.mean_length > LONG_FIELD_LENGTH else MEASURES)
        if not (column.is_ascii and measure in PHONETIC_MEASURES)
    ]


def _hard_negatives(columns: Mapping[str, Column], matches: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Return up to `most` pairs of similar entries that no chain of labelled matches joins."""
    from scipy.sparse.csgraph import connected_components  # which would slow the start of every command

    whole = columns[WHOLE]
    rng = np.random.default_rng(seed)
    entries = np.arange(len(whole.of))
    spellings = [columns] if whole.is_ascii else [columns, {WHOLE: whole.by_sound()}]
    asking = rng.permutation(entries)[: most // _NEIGHBOURS]
    found = [
        Blocker(spelling, entries, np.zeros_like(entries)).neighbours(asking, _NEIGHBOURS) for spelling in spellings
    ]
    pairs = distinct(np.sort(np.concatenate(found), axis=1))
    _, clusters = connected_components(coo_array((np.ones(len(matches)), tuple(matches.T)), (len(entries),) * 2))
    return rng.permutation(pairs[np.not_equal(*clusters[pairs].T)])[:most]


def _sample(labels: Sequence[bool], rng: Random) -> list[int]:
    """Return a sample of rows that keeps the labels' proportions, with enough of each label for every fold."""
    by_label = [[row for row, label in enumerate(labels) if label == wanted] for wanted in (True, False)]
    return [row for rows in by_label for row in rng.sample(rows, max(len(rows) * _MAX_PAIRS // len(labels), FOLDS))]


def _numbered(pairs: Sequence[EntryPair]) -> tuple[list[Entry], np.ndarray]:
    """Return the distinct entries, and the pairs as indexes into them."""
    entries = {repr(entry): entry for pair in pairs for entry in pair}
    numbers = {key: number for number, key in enumerate(entries)}
    numbered = [[numbers[repr(entry)] for entry in pair] for pair in pairs]
    return list(entries.values()), np.array(numbered, int).reshape(-1, 2)
