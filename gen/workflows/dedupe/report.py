"""The page of `gen dedupe --report`."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from heapq import nlargest, nsmallest
from typing import NamedTuple

import numpy as np

from gen.utils.rendering import render
from gen.workflows.dedupe.partners import Partners, verdict
from gen.workflows.dedupe.table import Table, Tables

_CLUSTERS = 25  # in each section
_ROWS = 12  # of each cluster
_BINS = 20


class _Line(NamedTuple):
    name: str
    score: float | None
    cells: list[tuple[str, str]]  # each with how it compares with the first line's


class _Shown(NamedTuple):
    name: Hashable
    size: int
    weakest: float
    lines: list[_Line]


def report_page(
    tables: Tables, groups: Sequence[Hashable | None], partners: Partners, threshold: float, language: str
) -> str:
    """`groups` has each row's cluster, or the row of the other table that it is linked to."""
    members, scores = defaultdict[Hashable, list[int]](list), dict[int, float]()
    for row, group in enumerate(groups):
        if closest := partners.closest(row):
            scores[row] = closest[1]
        if group is not None:
            members[group].append(row)
    joined = [group for group, rows in members.items() if tables.links or len(rows) > 1]
    weakest = {group: min(scores.get(row, 1) for row in members[group]) for group in joined}
    fields = list(dict.fromkeys(name for record in tables.records for name in record))

    def shown(group: Hashable) -> _Shown:
        rows = sorted(members[group], key=lambda row: -scores.get(row, 1))
        rows = [*rows[: _ROWS // 2], *rows[_ROWS // 2 :][-_ROWS // 2 :]]  # the surest and the least sure
        own: list[tuple[Table, int, float | None]] = [(tables.table, row, scores.get(row)) for row in rows]
        if tables.links and isinstance(group, int):
            own.insert(0, (tables.other, group, None))
        return _Shown(group, len(members[group]), weakest[group], _lines(tables, own, fields))

    sections = {
        "The largest": list(map(shown, nlargest(_CLUSTERS, joined, key=lambda group: len(members[group])))),
        "The most doubtful": list(map(shown, nsmallest(_CLUSTERS, joined, key=weakest.__getitem__))),
    }
    counts = np.histogram(list(scores.values()), _BINS, (0, 1))[0].tolist()
    sizes = {"rows": len(groups), "clusters": len(joined), "joined": sum(len(members[group]) for group in joined)}
    settings = {"links": tables.links, "threshold": threshold, "language": language}
    return render("workflows/dedupe/report.html", sections=sections, counts=counts, fields=fields, **sizes, **settings)


def _lines(tables: Tables, rows: Sequence[tuple[Table, int, float | None]], fields: Sequence[str]) -> list[_Line]:
    records = [{} if (entry := table.entries[row]) is None else tables.records[entry] for table, row, _ in rows]

    def cell(record: dict[str, str], name: str) -> tuple[str, str]:
        text, first = record.get(name, ""), records[0].get(name, "")
        return text, verdict(text, first) if text and first else "agree"

    return [
        _Line(str(table.pointer(row).get("id", row)), score, [cell(record, name) for name in fields])
        for (table, row, score), record in zip(rows, records, strict=True)
    ]
