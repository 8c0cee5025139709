"""Holds the tables of a job as one list of entries. Equal rows are one entry."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gen.errors import GenError, suggest
from gen.io.entries import Entry, as_entry, entry_key, is_row_id
from gen.io.records import Record
from gen.linkage.columns import field_texts
from gen.linkage.fields import ENOUGH_STRENGTH, Field, field_strengths
from gen.linkage.kinds import Profile, Role, infer_profiles
from gen.linkage.normalisation import is_placeholder
from gen.workflows.dedupe.ids import numbers_rows

JOINER = "+"  # between the names of columns that are read as one field

# The columns that `gen dedupe` adds. Each later job puts `input_` before those of the job before.
_ADDED = re.compile(
    r"((?:input_)*)(?:cluster|link(?:_row|_score)?|unreadable|needs_review|review_reason"
    r"|partner(?:_row|_score|_agree|_similar|_differ)?)"
)


def cell_text(value: Any) -> str:
    """Return a cell as one line of text. A cell that is already one line is not copied."""
    if type(value) is str and not value.lstrip().startswith("{"):
        text = " ".join(value.split())
        return value if text == value else text
    return entry_key(as_entry(value))


class TableRows:
    """Holds one table as it was read."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.records = list(records)
        self.names = list(dict.fromkeys(name for record in self.records for name in record.fields))
        self.name_set = frozenset(self.names)

    @cached_property
    def id_field(self) -> str | None:
        """The column whose values name the rows: one with an id's name, or else the first that numbers them."""
        named = min(filter(is_row_id, self.names), key=lambda name: "id" not in name.lower(), default=None)
        return named or next((name for name in self._own_names if numbers_rows(name, [self.texts])), None)

    def parts_of(self, field: str) -> list[str]:
        """Return the columns that a field such as `first+last` joins, or nothing for any other field."""
        parts = field.split(JOINER)
        return parts if field not in self.name_set and self.name_set.issuperset(parts) else []

    def require(self, field: str, option: str, hint: str = "") -> None:
        """Refuse an option that names a column which the table lacks."""
        if self.records and field not in self.name_set and not self.parts_of(field):
            problem = f"no field {field!r} for {option}; {suggest(field, self.names)}"
            raise GenError(f"{self.records[0].place}: {problem}{hint}")

    def texts(self, field: str, limit: int | None = None) -> list[str]:
        """Return a column's text in each row, or in the first `limit` rows."""
        return [cell_text(record.fields.get(field)) for record in self.records[:limit]]

    def own_names(self) -> list[str]:
        """Return the columns without those that an earlier result added. A user's own `link` or `cluster` stays."""
        return list(self._own_names)

    @cached_property
    def _own_names(self) -> list[str]:
        added = {name: found[1] for name in self.names if (found := _ADDED.fullmatch(name.lower()))}
        results = {prefix for prefix in set(added.values()) if self._is_result(prefix, added)}
        return [name for name in self.names if added.get(name) not in results]

    def _is_result(self, prefix: str, names: Collection[str]) -> bool:
        """Return whether the columns with a prefix have a partner as `gen dedupe` writes it, flat or as an object."""
        spelled = {name.lower(): name for name in names}
        if f"{prefix}cluster" not in spelled and f"{prefix}link" not in spelled:
            return False
        if f"{prefix}partner_score" in spelled:
            return True
        name = spelled.get(f"{prefix}partner")
        partners = (record.fields.get(name) for record in self.records) if name else iter([""])
        return all(partner is None or isinstance(partner, dict) for partner in partners)


class TableColumns(NamedTuple):
    """Holds the columns of a table that a job reads."""

    fields: Sequence[str]  # that are compared
    same: Sequence[str]
    differ: Sequence[str]
    sources: Mapping[str, str]  # the table's own name for each of those that it calls something else
    parts: Mapping[str, Sequence[str]] = MappingProxyType({})  # the columns of each field that joins several

    def value_of(self, record: Record, name: str, sources: Mapping[str, str]) -> Any:
        """Return a row's value in a field."""
        source = sources.get(name, name)
        if name in self.parts and source not in record.fields:
            texts = (cell_text(record.fields.get(part)) for part in self.parts[name])
            return " ".join(text for text in texts if not is_placeholder(text))
        return record.fields.get(source)

    def entry_of(self, record: Record, sources: Mapping[str, str] | None = None) -> Entry:
        """Return a row as an entry: a name if there is one field, and otherwise a record."""
        sources = sources or {}
        cells = {name: self.value_of(record, name, sources) for name in self.fields}
        if len(cells) == 1:
            return as_entry(cells[self.fields[0]])
        if all(type(cell) is str and cell[:1] != "{" for cell in cells.values()):
            return {name: text for name, cell in cells.items() if (text := cell_text(cell))}
        return as_entry(cells)

    def as_record(self, entry: Entry) -> dict[str, str]:
        """Return an entry by its fields."""
        return {self.fields[0]: entry} if isinstance(entry, str) else entry

    def group_of(self, record: Record, sources: Mapping[str, str] | None = None) -> tuple[str, ...]:
        """Return a row's values of `--same`."""
        sources = sources or {}
        return tuple(cell_text(self.value_of(record, name, sources)).casefold() for name in self.same)


class Table:
    """Holds a table's rows as entries. Equal rows share one entry.

    Args:
        rows: The table.
        columns: The columns that are read.
        profiles: The profile of each field.
        first: The number of the first entry.
        alone: Rows that get an entry of their own, though other rows are equal to them.
    """

    def __init__(
        self,
        rows: TableRows,
        columns: TableColumns,
        profiles: Mapping[str, Profile],
        first: int = 0,
        alone: Collection[int] = (),
    ) -> None:
        self.rows = rows
        self.columns = columns
        self.first = first
        self.profiles = profiles
        self.distinct: list[Entry] = []
        self.by_key: dict[bytes, int] = {}
        self.rows_of: dict[int, list[int]] = {}
        self.entries: list[int | None] = []  # of each row. A row with too little to compare has none
        own = [name for name in columns.fields if name not in columns.same] or columns.fields
        self._strengths = dict.fromkeys(columns.fields, 0.0)
        self._strengths.update(zip(own, field_strengths(profiles[name] for name in own), strict=True))
        for row, record in enumerate(rows.records):
            self.entries.append(self._add(row, record, row in alone))

    def _add(self, row: int, record: Record, is_alone: bool) -> int | None:
        """Return the number of a row's entry, and add it if it is new. A row with too little to compare gets None."""
        entry = self.columns.entry_of(record, self.columns.sources)
        if not (self._says_enough(entry) or (is_alone and entry)):
            return None
        parts = [entry_key(entry), *self.group_of(row), *(self.cell(row, name) for name in self.columns.differ)]
        text = "\0".join([*parts, str(row)] if is_alone else parts)
        key = blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
        number = self.by_key.setdefault(key, self.first + len(self.distinct))
        if number not in self.rows_of:
            self.distinct.append(entry)
            self.rows_of[number] = []
        self.rows_of[number].append(row)
        return number

    def _says_enough(self, entry: Entry) -> bool:
        """Return whether the fields that an entry fills are enough to identify it."""
        total = 0.0
        for name, text in self.columns.as_record(entry).items():
            profile = self.profiles.get(name)
            is_missing = not profile.read(text).text if profile and profile.dummies else is_placeholder(text)
            total += 0 if is_missing else self._strengths.get(name, 1)
            if total > ENOUGH_STRENGTH:
                return True
        return False

    @property
    def numbers(self) -> np.ndarray:
        """The numbers of this table's entries."""
        return self.first + np.arange(len(self.distinct))

    def cell(self, row: int, field: str) -> str:
        """Return a row's text in a field."""
        return cell_text(self.columns.value_of(self.rows.records[row], field, self.columns.sources))

    def group_of(self, row: int) -> tuple[str, ...]:
        """Return a row's values of `--same`."""
        return self.columns.group_of(self.rows.records[row], self.columns.sources)

    def pointer(self, row: int) -> dict[str, Any]:
        """Return a row's number, and its id if the table has one."""
        id_field = self.rows.id_field
        return {"row": row} | ({"id": self.rows.records[row].fields.get(id_field)} if id_field else {})


class Tables:
    """Holds the table, and the `other` that it is linked to or else itself. A pair has an entry of each, in order."""

    def __init__(self, table: Table, other: Table | None, profiles: Mapping[str, Profile]) -> None:
        self.table = table
        self.other = other or table
        self.links = other is not None
        self._tables = [table, other] if other else [table]
        self._profiles = profiles
        self.entries = [entry for own in self._tables for entry in own.distinct]
        numbers = dict[tuple[str, ...], int]()
        groups = (own.group_of(rows[0]) for own in self._tables for rows in own.rows_of.values())
        self.groups = np.array([numbers.setdefault(values, len(numbers)) for values in groups], int)

    @cached_property
    def records(self) -> list[dict[str, str]]:
        """The entries by their fields."""
        return [own.columns.as_record(entry) for own in self._tables for entry in own.distinct]

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Every field that some entry has, in standard form."""
        used = dict.fromkeys(name for record in self.records for name in record)
        names = dict.fromkeys([*(name for own in self._tables for name in own.columns.fields if name in used), *used])
        return {name: self._read(name, field_texts(self.records, name)) for name in names}

    @cached_property
    def shared_fields(self) -> dict[str, Field]:
        """The fields that entries of both tables have."""
        count = len(self.table.distinct)
        return {
            name: field
            for name, field in self.fields.items()
            if not self.links or (field.of[:count].any() and field.of[count:].any())
        }

    @cached_property
    def differ_fields(self) -> dict[str, Field]:
        """The fields of `--differ`, which need not be among those that are compared."""
        return {
            name: self._read(name, [own.cell(rows[0], name) for own in self._tables for rows in own.rows_of.values()])
            for name in self.table.columns.differ
        }

    def _read(self, name: str, texts: Sequence[str]) -> Field:
        profile = self._profiles.get(name) or infer_profiles({name: texts})[name]._replace(role=Role.ATTRIBUTE)
        return Field.read(profile, texts)
