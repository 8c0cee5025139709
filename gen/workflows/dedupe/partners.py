"""The reason that each row is given: its closest partner, with the fields in which the two agree and differ."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from rapidfuzz import fuzz

from gen.linkage.blocking import ranks
from gen.linkage.columns import MAX_COMPARED_LENGTH, folded
from gen.workflows.dedupe.grouping import Link
from gen.workflows.dedupe.scoring import ScoredPairs
from gen.workflows.dedupe.table import Tables

VERDICTS = ("agree", "similar", "differ")
_MIN_SIMILARITY = 75  # of 100
_folded = lru_cache(2**16)(folded)


class Partners:
    def __init__(self, tables: Tables, scored: ScoredPairs, links: Sequence[Link | None] | None) -> None:
        self._tables, self._links = tables, links
        pairs = scored.pairs if tables.links else np.concatenate([scored.pairs, scored.pairs[:, ::-1]])
        scores = np.resize(scored.scores, len(pairs))
        is_best = ranks(pairs[:, 0], scores) == 0
        self._closest, self._scores = np.full(len(tables.table.distinct), -1), np.zeros(len(tables.table.distinct))
        self._closest[pairs[is_best, 0]], self._scores[pairs[is_best, 0]] = pairs[is_best, 1], scores[is_best]

    def closest(self, row: int) -> Link | None:
        """The row's link or an equal row, if it has one, and otherwise its best candidate."""
        table, other = self._tables.table, self._tables.other
        if (entry := table.entries[row]) is None:
            return None
        if self._links is not None and (link := self._links[row]):
            return link
        if self._links is None and (equal := [each for each in table.rows_of[entry][:2] if each != row]):
            return equal[0], 1.0
        closest = int(self._closest[entry])
        return (other.rows_of[closest][0], float(self._scores[entry])) if closest >= 0 else None

    def of(self, row: int) -> dict[str, Any] | None:
        if not (closest := self.closest(row)):
            return None
        tables, (other, score) = self._tables, closest
        first, second = (tables.records[each or 0] for each in (tables.table.entries[row], tables.other.entries[other]))
        verdicts = {name: verdict(text, second[name]) for name, text in first.items() if name in second}
        fields = {kind: [name for name, each in verdicts.items() if each == kind] for kind in VERDICTS}
        return tables.other.pointer(other) | {"score": score} | fields


def verdict(first: str, second: str) -> str:
    """Say whether two values agree, are similar or differ.

    >>> [verdict("Acme, Ltd.", other) for other in ("ACME LTD", "Ltd Akme", "Zeta")]
    ['agree', 'similar', 'differ']
    """
    if first == second:
        return "agree"
    first = _folded(first)
    second = _folded(second)
    if first.replace(" ", "") == second.replace(" ", ""):  # a hyphen is folded to nothing, and a comma to a space
        return "agree"
    for scorer in (fuzz.ratio, fuzz.token_sort_ratio):
        if scorer(first[:MAX_COMPARED_LENGTH], second[:MAX_COMPARED_LENGTH]) >= _MIN_SIMILARITY:
            return "similar"
    return "differ"
