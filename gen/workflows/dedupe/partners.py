"""Gives each row its closest partner, with the fields in which the two agree and differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rapidfuzz import fuzz

from gen.linkage.blocking import ranks
from gen.linkage.columns import MAX_COMPARED_LENGTH
from gen.linkage.comparison import Level
from gen.linkage.fields import TYPO, compare_fields
from gen.workflows.dedupe.grouping import Link
from gen.workflows.dedupe.scoring import ScoredPairs
from gen.workflows.dedupe.table import Tables

VERDICTS = ("agree", "similar", "differ")
_VERDICT_OF = {
    Level.MISSING: "",
    Level.AGREE: "agree",
    Level.SIMILAR: "similar",
    Level.EXTRA: "similar",
    Level.REWORDED: "differ",
    Level.NEAR: "similar",
    Level.OTHER_WORD: "differ",
    Level.OTHER_NUMBER: "differ",
}
_MIN_SIMILARITY = 75  # of 100, for two reworded values to count as similar


class Partners:
    """Knows the closest partner of each row."""

    def __init__(self, tables: Tables, scored: ScoredPairs, links: Sequence[Link | None] | None) -> None:
        self._tables = tables
        self._links = links
        self._closest = np.full(len(tables.table.distinct), -1)
        self._scores = np.zeros(len(tables.table.distinct))
        # If none of an entry's pairs matches, the most similar one is its partner.
        closeness = scored.scores + np.where(scored.is_match, 1, scored.by_similarity)
        best = np.full(len(self._scores), -1.0)
        for side in range(1 if tables.links else 2):
            owners = scored.pairs[:, side]
            chosen = np.flatnonzero((ranks(owners, closeness) == 0) & (closeness > best[owners]))
            best[owners[chosen]] = closeness[chosen]
            self._closest[owners[chosen]] = scored.pairs[chosen, 1 - side]
            self._scores[owners[chosen]] = scored.scores[chosen]

    def closest(self, row: int) -> Link | None:
        """Return the row's link or an equal row, if it has one, and otherwise its best candidate."""
        table = self._tables.table
        if (entry := table.entries[row]) is None:
            return None
        if self._links is not None and (link := self._links[row]):
            return link
        if self._links is None and (equal := [other for other in table.rows_of[entry][:2] if other != row]):
            return equal[0], 1.0
        closest = int(self._closest[entry])
        return (self._tables.other.rows_of[closest][0], float(self._scores[entry])) if closest >= 0 else None

    def describe(self, rows: Sequence[int]) -> list[dict[str, Any] | None]:
        """Return the partner of each row as it is written to the output."""
        tables = self._tables
        links = {row: link for row in rows if (link := self.closest(row))}
        pairs = [(tables.table.entries[row], tables.other.entries[other]) for row, (other, _) in links.items()]
        partners = {}
        for (row, (other, score)), found in zip(links.items(), verdicts(tables, pairs), strict=True):
            fields = {verdict: [name for name in found if found[name] == verdict] for verdict in VERDICTS}
            partners[row] = tables.other.pointer(other) | {"score": score} | fields
        return list(map(partners.get, rows))


def verdicts(tables: Tables, pairs: Sequence[Sequence[int | None]]) -> list[dict[str, str]]:
    """Return for each pair of entries whether they agree, are similar or differ in each field that both have."""
    fields = tables.shared_fields
    entries = np.array(pairs, int).reshape(-1, 2)
    levels = compare_fields(fields, entries, descriptions=True) % TYPO
    found = [
        {name: _VERDICT_OF[level] for name, level in zip(fields, row, strict=True) if level} for row in levels.tolist()
    ]
    names = list(fields)
    for index, column in np.argwhere(levels == Level.REWORDED).tolist():
        field = fields[names[column]]
        first, second = (field.values[value].text[:MAX_COMPARED_LENGTH] for value in field.of[entries[index]])
        if max(fuzz.ratio(first, second), fuzz.token_sort_ratio(first, second)) >= _MIN_SIMILARITY:
            found[index][names[column]] = "similar"
    return found
