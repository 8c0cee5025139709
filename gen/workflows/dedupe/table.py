"""A table of names or records, in which equal rows are one entry."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gen.errors import GenError, suggest
from gen.io.entries import Entry, as_entry, entry_key, entry_text, is_row_id
from gen.io.records import Record
from retrieval import Index
from retrieval.analyzers import NGRAMS

_ADDED = re.compile(r"(input_)*(cluster|link(_row|_score)?|unreadable)")  # by an earlier `gen dedupe`


class Table:
    def __init__(
        self, records: Iterable[Record], fields: Sequence[str], other_spellings: Callable[[str], list[str]]
    ) -> None:
        self.records = list(records)
        self.distinct: list[Entry] = []
        self.by_key: dict[str, int] = {}  # the number of each entry
        self.first_rows: list[int] = []  # of each entry
        self.entries: list[int | None] = []  # of each row; an empty row has none
        self.values: list[str] = []  # of each entry, without the names of the fields, which all entries share
        for row, record in enumerate(self.records):
            entry = as_entry(_compared(record, fields))
            if (key := entry_key(entry)) and key not in self.by_key:
                self.by_key[key] = len(self.distinct)
                self.distinct.append(entry)
                self.first_rows.append(row)
                self.values.append(entry_text(entry, names=False))
            self.entries.append(self.by_key.get(key))
        self._spellings = [" ".join([values, *other_spellings(values)]) for values in self.values]

    def link(self, entry: int, score: float) -> dict[str, Any]:
        """A link to an entry: the number of its first row, and that row's id if the table has one."""
        fields = self.records[row := self.first_rows[entry]].fields
        ids = sorted(filter(is_row_id, fields), key=lambda name: "id" not in name.lower())
        return {"row": row, "score": score} | ({"id": fields[ids[0]]} if ids else {})

    def nearest(self, other: "Table", k: int) -> list[list[int]]:
        """For each entry, the entries of the other table that share the most letters with it."""
        found = Index.build(other._spellings, NGRAMS).search(self._spellings, k)
        return [[hit.row for hit in hits] for hits in found]

    def candidate_pairs(self, k: int) -> list[tuple[int, int]]:
        """Blocking: each entry paired with the `k` nearest others."""
        pairs = set[tuple[int, int]]()
        for entry, nearest in enumerate(self.nearest(self, k + 1)):
            others = [other for other in nearest if other != entry]
            pairs.update((min(entry, other), max(entry, other)) for other in others[:k])
        return sorted(pairs)


def _compared(record: Record, fields: Sequence[str]) -> object:
    """What is compared of a row. One field is a name, and several are a record."""
    for field in fields:
        if field not in record.fields:
            raise GenError(f"{record.place}: no field {field!r} for --field; {suggest(field, record.fields)}")
    names = fields or [name for name in record.fields if not (is_row_id(name) or _ADDED.fullmatch(name.lower()))]
    return record.fields[names[0]] if len(names) == 1 else {name: record.fields[name] for name in names}
