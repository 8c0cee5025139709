"""The tables of a job as one list of entries. Equal rows are one entry."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gen.errors import GenError, suggest
from gen.io.entries import Entry, as_entry, entry_key, is_row_id
from gen.io.records import Record

# By an earlier `gen dedupe`.
_ADDED = re.compile(r"(input_)*(cluster|link(_row|_score)?|unreadable|partner(_row|_score|_agree|_similar|_differ)?)")
_ID_NAME = re.compile(r"(?i:.*[ _.-](id|key|no)|.*(番号|コード))|.*[a-z](Id|ID)|.*[^\x00-\x7f]ID")
_RANDOM_ID = re.compile(r"[0-9a-f-]{20,}", re.IGNORECASE)
_MIN_SERIAL_ROWS = 10  # rows. In fewer, ages or sizes may run from 1 by chance

Key = tuple[str, tuple[str, ...]]  # an entry's text, and its row's values of `--same`


class TableRows:
    """One table as it was read."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.records = list(records)
        self.names = list(dict.fromkeys(name for record in self.records for name in record.fields))
        self.name_set = frozenset(self.names)
        self.id_field = min(filter(is_row_id, self.names), key=lambda name: "id" not in name.lower(), default=None)

    def require(self, fields: Iterable[str], option: str) -> None:
        for field in fields:
            if self.records and field not in self.name_set:
                raise GenError(
                    f"{self.records[0].place}: no field {field!r} for {option}; {suggest(field, self.names)}"
                )

    def texts(self, field: str) -> list[str]:
        return [entry_key(as_entry(record.fields.get(field))) for record in self.records]

    def own_names(self) -> list[str]:
        """Without those that an earlier result added. A user's own `partner` has none of the others beside it."""
        is_result = "cluster" in self.names or "link" in self.names
        return [
            each for each in self.names if not _ADDED.fullmatch(each.lower()) or (each == "partner" and not is_result)
        ]


def id_fields(tables: Sequence[TableRows], kept: Collection[str]) -> list[str]:
    """The fields that only number the rows, by their names or by their values."""
    names = dict.fromkeys(name for table in tables for name in table.own_names() if name not in kept)
    ids = [name for name in names if is_row_id(name) or _numbers_rows(name, tables)]
    if all(set(table.own_names()) - set(ids) for table in tables if table.records):
        return ids
    return [name for name in ids if is_row_id(name)]  # a table of nothing but codes is compared by them


def _numbers_rows(name: str, tables: Sequence[TableRows]) -> bool:
    """A `tax_id` that two rows share is evidence. One that no two rows share, or that counts them, is not."""
    columns = [table.texts(name) for table in tables if name in table.name_set]
    if not all(all(texts) and len(set(texts)) == len(texts) for texts in columns):
        return False
    texts = [text for each in columns for text in each]
    if len(set(texts)) == len(texts) and (_ID_NAME.fullmatch(name) or all(map(_RANDOM_ID.fullmatch, texts))):
        return True
    return all(map(_are_serial, columns))


def _are_serial(texts: Sequence[str]) -> bool:
    if len(texts) < _MIN_SERIAL_ROWS or not all(text.isdecimal() and len(text) < 19 for text in texts):
        return False
    return max(numbers := list(map(int, texts))) - min(numbers) < 2 * len(numbers)


class Table:
    """A table's rows as entries, which are numbered from `first`."""

    def __init__(self, rows: TableRows, fields: Sequence[str], same: Sequence[str], first: int = 0) -> None:
        self.rows, self.fields, self.same, self.first = rows, fields, same, first
        self.distinct: list[Entry] = []
        self.by_key: dict[Key, int] = {}
        self.rows_of: dict[int, list[int]] = {}
        self.entries: list[int | None] = []  # of each row; an empty row has none
        for row, record in enumerate(rows.records):
            entry = self.entry_of(record)
            if (key := (entry_key(entry), self.group_of(record)))[0] and key not in self.by_key:
                self.by_key[key] = first + len(self.distinct)
                self.distinct.append(entry)
            self.entries.append(number := self.by_key.get(key))
            if number is not None:
                self.rows_of.setdefault(number, []).append(row)

    @property
    def numbers(self) -> np.ndarray:
        return self.first + np.arange(len(self.distinct))

    def entry_of(self, record: Record) -> Entry:
        """One field is a name, and several are a record."""
        if len(self.fields) == 1:
            return as_entry(record.fields.get(self.fields[0]))
        return as_entry({name: record.fields.get(name) for name in self.fields})

    def group_of(self, record: Record) -> tuple[str, ...]:
        return tuple(entry_key(as_entry(record.fields.get(name))).casefold() for name in self.same)

    def pointer(self, row: int) -> dict[str, Any]:
        """A row's number, and its id if the table has one."""
        id_field = self.rows.id_field
        return {"row": row} | ({"id": self.rows.records[row].fields.get(id_field)} if id_field else {})


class Tables:
    """The table, and the `other` that it is linked to or else itself. A pair has an entry of each, in that order."""

    def __init__(self, table: Table, other: Table | None) -> None:
        self.table, self.other, self.links = table, other or table, other is not None
        self._tables = [table, other] if other else [table]
        self.entries = [entry for each in self._tables for entry in each.distinct]
        numbers = dict[tuple[str, ...], int]()
        same = (values for each in self._tables for _, values in each.by_key)
        self.groups = np.array([numbers.setdefault(values, len(numbers)) for values in same], int)

    def table_of(self, entry: int) -> Table:
        return self.other if entry >= self.other.first else self.table

    @cached_property
    def records(self) -> list[dict[str, str]]:
        """The entries by their fields. Two single columns are one field, whatever their names."""
        are_single = all(len(each.fields) == 1 for each in self._tables)
        return [
            {(self.table if are_single else table).fields[0]: entry} if isinstance(entry, str) else entry
            for table in self._tables
            for entry in table.distinct
        ]

    @cached_property
    def shared_fields(self) -> list[str]:
        first, second = (self.records[: len(self.table.distinct)], self.records[self.other.first :])
        others = {name for record in second for name in record}
        return [name for name in dict.fromkeys(name for record in first for name in record) if name in others]
