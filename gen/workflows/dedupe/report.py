"""Makes the page of `gen dedupe --report`. What needs a decision comes first."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from heapq import nlargest, nsmallest
from typing import NamedTuple

import numpy as np

from gen.linkage.kinds import sample_of
from gen.utils.rendering import render
from gen.workflows.dedupe.grouping import Grouping
from gen.workflows.dedupe.partners import Partners, verdicts
from gen.workflows.dedupe.review import Reason, Review
from gen.workflows.dedupe.scoring import ScoredPairs
from gen.workflows.dedupe.table import Table, Tables

_CLUSTERS = 25  # in each section
_ROWS = 12  # of each cluster
_PAIRS = 25  # for each reason
_BINS = 20


class _Line(NamedTuple):
    name: str
    score: float | None
    cells: list[tuple[str, str]]  # each text, with how it compares with that of the first line


class _ShownGroup(NamedTuple):
    name: Hashable
    size: int
    weakest: float
    lines: list[_Line]


class _ShownReason(NamedTuple):
    reason: Reason
    size: int
    pairs: list[list[_Line]]


_Row = tuple[Table, int, float | None]  # a row of a table, with the score to show beside it


def report_page(
    tables: Tables, scored: ScoredPairs, grouping: Grouping, review: Review, partners: Partners, language: str
) -> str:
    """Return the report of a job as HTML."""
    groups: Sequence[Hashable | None] = grouping.ids or [link and link[0] for link in grouping.links or ()]
    members = defaultdict[Hashable, list[int]](list)
    scores: dict[int, float] = {}
    for row, group in enumerate(groups):
        if closest := partners.closest(row):
            scores[row] = closest[1]
        if group is not None:
            members[group].append(row)
    joined = [group for group, rows in members.items() if tables.links or len(rows) > 1]

    def weakest(group: Hashable) -> float:
        return grouping.weakest[group].score if group in grouping.weakest else 1

    def shown(group: Hashable) -> _ShownGroup:
        rows = _rows_of_group(tables, grouping, group, members[group], scores)
        return _ShownGroup(group, len(members[group]), weakest(group), _lines(tables, rows))

    doubtful = nsmallest(_CLUSTERS, (group for group in joined if weakest(group) < 1), key=weakest)
    largest = nlargest(_CLUSTERS, joined, key=lambda group: len(members[group]))
    return render(
        "workflows/dedupe/report.html",
        undecided=_shown_reasons(tables, scored, review, review.positions),
        refused=_shown_reasons(tables, scored, review, review.refused),
        doubtful=list(map(shown, doubtful)),
        largest=list(map(shown, largest)),
        counts=np.histogram(list(scores.values()), _BINS, (0, 1))[0].tolist(),
        kinds={name: field.profile.kind for name, field in tables.fields.items()},
        rows=len(groups),
        clusters=len(joined),
        joined=sum(len(members[group]) for group in joined),
        links=tables.links,
        threshold=scored.threshold,
        language=language,
    )


def _rows_of_group(
    tables: Tables, grouping: Grouping, group: Hashable, members: Sequence[int], scores: dict[int, float]
) -> list[_Row]:
    """Return the rows to show of a group: first the two of its weakest link, and then the least confident."""
    rows: list[_Row] = []
    if tables.links and isinstance(group, int):
        rows.append((tables.other, group, None))
    elif link := grouping.weakest.get(group):
        rows += [(tables.table, tables.table.rows_of[entry][0], link.score) for entry in link.entries]
    shown = {row for table, row, _ in rows if table is tables.table}
    others = nsmallest(
        _ROWS - len(shown), (row for row in members if row not in shown), key=lambda row: scores.get(row, 1)
    )
    return rows + [(tables.table, row, scores.get(row)) for row in others]


def _shown_reasons(tables: Tables, scored: ScoredPairs, review: Review, positions: np.ndarray) -> list[_ShownReason]:
    def lines(position: int) -> list[_Line]:
        first, second = scored.pairs[position].tolist()
        return _lines(
            tables,
            [
                (tables.table, tables.table.rows_of[first][0], None),
                (tables.other, tables.other.rows_of[second][0], float(scored.scores[position])),
            ],
        )

    return [
        _ShownReason(reason, len(own), list(map(lines, sample_of(own, _PAIRS))))
        for reason, own in review.by_reason(positions).items()
    ]


def _lines(tables: Tables, rows: Sequence[_Row]) -> list[_Line]:
    entries = [table.entries[row] for table, row, _ in rows]
    compared = [entry for entry in entries if entry is not None]
    found = dict(zip(compared, verdicts(tables, [(compared[0], entry) for entry in compared]), strict=True))
    lines = []
    for (table, row, score), entry in zip(rows, entries, strict=True):
        record = {} if entry is None else tables.records[entry]
        own = {} if entry is None else found[entry]
        cells = [(record.get(name, ""), own.get(name, "agree")) for name in tables.fields]
        lines.append(_Line(str(table.pointer(row).get("id", row)), score, cells))
    return lines
