"""Reads labelled pairs, and finds their sides in the tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.io.entries import Entry, entry_key
from gen.io.layouts import named
from gen.io.records import Record
from gen.tasks.base import ComparesEntries
from gen.utils.console import counted, log
from gen.workflows.dedupe.clusters import Pair
from gen.workflows.dedupe.finding import is_alike, loose_key, loose_text, with_table_names
from gen.workflows.dedupe.table import Table, Tables

SIDES = ("left", "right")


class Label(NamedTuple):
    """Holds the user's label for a pair, and its place in the file."""

    is_match: bool
    place: str


class LabelledRows(NamedTuple):
    """Holds a label with the rows of its two sides. A side that is not in its table has None."""

    first: int | None
    second: int | None
    label: Label


def read_labels(reader: RowReader[Any], paths: Iterable[Path], tables: Tables) -> Iterator[LabelledRows]:
    """Read files of labelled pairs, and find the row of each side."""
    task = reader.task
    assert isinstance(task, ComparesEntries)
    finders = [_Finder(tables.table)] * 2 if not tables.links else [_Finder(tables.table), _Finder(tables.other)]
    for path in paths:
        if not (rows := list(reader.filled_in(path))):
            raise GenError(
                f"--labels {path} has no labels. Write 1 for a match and 0 for any other in its column label."
            )
        for record, row in rows:
            *entries, is_match = task.labelled(row)
            first, second = (
                finder.find(entry, record, side) for finder, entry, side in zip(finders, entries, SIDES, strict=True)
            )
            yield LabelledRows(first, second, Label(is_match, record.place))


def rows_to_keep_apart(labelled: Iterable[LabelledRows], tables: Tables) -> set[int]:
    """Return the rows that need an entry of their own: a label tells them from an equal row, or they have none."""
    entries = tables.table.entries
    rows = set[int]()
    for first, second, label in labelled:
        if tables.links or first is None or second is None or first == second:
            continue
        rows.update(row for row in (first, second) if entries[row] is None)
        if not label.is_match and entries[first] == entries[second]:
            rows.update((first, second))
    return rows


def labels_of_entries(labelled: Iterable[LabelledRows], tables: Tables) -> dict[Pair, Label]:
    """Return the labels by their pairs of entries, and warn of those that cannot be used."""
    labels: dict[Pair, Label] = {}
    lost: list[str] = []
    equal: list[Label] = []
    for first_row, second_row, label in labelled:
        first = None if first_row is None else tables.table.entries[first_row]
        second = None if second_row is None else tables.other.entries[second_row]
        if first is None or second is None:
            lost.append(label.place)
        elif first == second:
            equal.append(label)
        else:
            earlier = labels.setdefault((min(first, second), max(first, second)), label)
            if earlier.is_match != label.is_match:
                raise GenError(f"{label.place} and {earlier.place} give one pair two labels. Correct one of them.")
    if lost and not (labels or equal):
        raise GenError(
            f"{lost[0]}: no labelled pair is in the table. Give the table and the fields that they were made from."
        )
    unused = {
        "[has|have] a side that is not in the table": lost,
        "[is|are] of equal rows, which always match": [label.place for label in equal if not label.is_match],
    }
    for fate, places in unused.items():
        if places:
            log.warning(f"{counted(len(places), f'labelled pair[|s] {fate}, and [is|are] not used')}: {places[0]}.")
    if labels:
        log.info(f"Keeping to {counted(len(labels), 'labelled pair[|s]')}.")
    return labels


class _Finder:
    """Finds a side of a pair by its content. Its row number is only a hint, since rows may have been added."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def find(self, entry: Entry, record: Record, side: str) -> int | None:
        """Return the row of one side of a labelled record, or None if the table has none like it."""
        table = self._table
        cells = entry if isinstance(entry, dict) else {}
        if cells and (own := with_table_names(table, cells)).fields:
            entry = table.columns.entry_of(own)
        number = loose_text(_cell(record, f"{side}_row"))
        row = int(number) if number.isdecimal() and int(number) < len(table.entries) else None
        there = "" if row is None else self._entry(row)
        if row is not None and there and loose_key(there) == loose_key(entry):
            return row
        if rows := self._rows_by_text.get(entry_key(entry)) or self._rows_by_text.get(loose_key(entry)):
            return self._best_of_equal(rows, {"id": _cell(record, f"{side}_id")} | cells)
        return row if there and is_alike(entry, there) else None

    def _best_of_equal(self, rows: Sequence[int], cells: dict[str, Any]) -> int:
        """Choose among equal rows by the columns that are not compared, such as an invoice number."""
        table = self._table
        known = {name: loose_text(cells[name]) for name in table.rows.names if cells.get(name) is not None}
        known = {name: text for name, text in known.items() if name not in table.columns.fields}
        return max(rows, key=lambda row: sum(loose_text(table.cell(row, name)) == text for name, text in known.items()))

    def _entry(self, row: int) -> Entry:
        return self._table.columns.entry_of(self._table.rows.records[row], self._table.columns.sources)

    @cached_property
    def _rows_by_text(self) -> dict[str, list[int]]:
        """The rows with each text. Those that have it exactly take the place of those that have it loosely."""
        exact = defaultdict[str, list[int]](list)
        loose = defaultdict[str, list[int]](list)
        for row in range(len(self._table.entries)):
            if entry := self._entry(row):
                exact[entry_key(entry)].append(row)
                loose[loose_key(entry)].append(row)
        return {**loose, **exact}


def _cell(record: Record, name: str) -> Any:
    return record.fields.get(named(record.fields, name) or "")
