"""Holds what a deduplication has found, and gives the fields that each row gains."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from gen.io.encoders import with_added
from gen.io.flat import flat, rounded
from gen.workflows.dedupe.grouping import Grouping
from gen.workflows.dedupe.merging import merged_rows
from gen.workflows.dedupe.partners import VERDICTS, Partners
from gen.workflows.dedupe.report import report_page
from gen.workflows.dedupe.review import Review
from gen.workflows.dedupe.scoring import ScoredPairs
from gen.workflows.dedupe.table import Tables

_POINTER = ("id", "row", "score")
_SCORE_COLUMNS = ("link_score", "partner_score")


class Solution:
    """Holds the result of a job, and gives it in the forms in which it is written."""

    def __init__(
        self, tables: Tables, scored: ScoredPairs, grouping: Grouping, review: Review, unreadable: Collection[int]
    ) -> None:
        self.scored = scored
        self.review = review
        self.size = len(tables.table.entries)
        self._tables = tables
        self._grouping = grouping
        self._unreadable = unreadable
        self._partners = Partners(tables, scored, grouping.links)

    def rows(self, numbers: Sequence[int], *, as_table: bool, rounds_scores: bool = False) -> list[dict[str, Any]]:
        """Return some rows with their added fields. For a table, objects become flat columns."""
        records = self._tables.table.rows.records
        added = self._added(numbers, as_table)
        for own in added if rounds_scores else ():
            own.update({name: rounded(own[name]) for name in _SCORE_COLUMNS if name in own})
        return [with_added(records[row].fields, own) for row, own in zip(numbers, added, strict=True)]

    def added_to(self, frame: Any) -> Any:
        """Return a copy of the DataFrame that was read, with its index and types and with the added columns."""
        rows = self._added(range(self.size), as_table=True)
        added = {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}
        names = with_added(dict.fromkeys(frame.columns), added)
        # As objects first, or ids beside an empty cell would become floats.
        columns = type(frame)(added, index=frame.index, dtype=object).convert_dtypes()
        renamed = frame.rename(columns=dict(zip(dict.fromkeys(frame.columns), names, strict=False)))
        return renamed.assign(**{name: columns[name].array for name in added})

    def columns(self) -> list[str]:
        """Return the columns of all rows as a table."""
        table = self._tables.table
        if not table.entries:
            return []
        marks = {"unreadable": True} if any(entry in self._unreadable for entry in table.entries) else {}
        return list(with_added(dict.fromkeys(table.rows.names), self._added([0], as_table=True)[0] | marks))

    def merged(self, id_columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yield one row for each cluster. `id_columns` are those that were left out as ids."""
        table = self._tables.table

        def needs_review(row: int) -> bool:
            return self.review.reason_of_entry(table.entries[row]) is not None

        return merged_rows(table, self._grouping.ids or (), id_columns, needs_review)

    def page(self, language: str) -> str:
        """Return the report as HTML."""
        return report_page(self._tables, self.scored, self._grouping, self.review, self._partners, language)

    def _added(self, rows: Sequence[int], as_table: bool) -> list[dict[str, Any]]:
        partners = self._partners.describe(rows)
        return [self._added_to_row(row, partner, as_table) for row, partner in zip(rows, partners, strict=True)]

    def _added_to_row(self, row: int, partner: dict[str, Any] | None, as_table: bool) -> dict[str, Any]:
        ids = self._grouping.ids
        links = self._grouping.links
        added: dict[str, Any] = {"cluster": ids[row]} if ids else {}
        objects = {"partner": partner}
        if links:
            link = links[row]
            objects = {"link": link and self._tables.other.pointer(link[0]) | {"score": link[1]}} | objects
        for name, value in objects.items():
            added |= _as_columns(name, value) if as_table else {name: value}
        entry = self._tables.table.entries[row]
        reason = self.review.reason_of_entry(entry)
        added |= {"needs_review": reason is not None, "review_reason": reason and reason.text}
        return added | ({"unreadable": True} if entry in self._unreadable else {})


def _as_columns(name: str, value: dict[str, Any] | None) -> dict[str, Any]:
    """Return an object as flat columns. The column of the name itself has the other row's id, or else its number."""
    if value:
        value = {"id": value["row"]} | value | {kind: ", ".join(value[kind]) for kind in VERDICTS if kind in value}
    return flat(name, value, (*_POINTER, *VERDICTS) if name == "partner" else _POINTER)
