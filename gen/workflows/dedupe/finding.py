"""Recognises a table's rows in another file, which a spreadsheet may have rewritten."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from rapidfuzz import fuzz

from gen.io.entries import Entry, as_entry, entry_key
from gen.io.records import Record
from gen.io.tables import normalised_name
from gen.workflows.dedupe.table import Table

_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,2})?")
_MIN_SIMILARITY = 80  # of 100. It allows for a date in another format


def loose_text(value: Any) -> str:
    """Return a cell's text without the changes that a spreadsheet makes to numbers and widths.

    >>> [loose_text(text) for text in ("01067", "1067.0", "1.067E+03", "１０６７", "0.50", "Acme")]
    ['1067', '1067', '1067', '1067', '0.5', 'Acme']
    """
    text = unicodedata.normalize("NFKC", entry_key(as_entry(value)))
    if not _NUMBER.fullmatch(text):
        return text
    spelled = f"{Decimal(text):f}"
    return spelled.rstrip("0").rstrip(".") if "." in spelled else spelled


def loose_key(entry: Entry) -> str:
    """Return a key that stays the same when a spreadsheet changes an entry's numbers or character widths."""
    return (
        loose_text(entry)
        if isinstance(entry, str)
        else entry_key({name: loose_text(text) for name, text in entry.items()})
    )


def is_alike(first: Entry, second: Entry) -> bool:
    """Return whether two entries are similar enough to be one row before and after a small edit."""
    values = (
        entry if isinstance(entry, str) else " ".join(map(entry.__getitem__, sorted(entry)))
        for entry in (first, second)
    )
    return fuzz.ratio(*values) >= _MIN_SIMILARITY


def with_table_names(table: Table, fields: Mapping[str, Any], *more: str) -> Record:
    """Return a record under the table's field names, even if the case of its header has changed."""
    columns = table.columns
    wanted = [*columns.fields, *columns.same, *more]
    if all(name in fields for name in wanted):
        return Record("", fields)

    by_key = {normalised_name(name): name for name in fields}

    def column_of(name: str) -> str | None:
        return name if name in fields else by_key.get(normalised_name(name))

    wanted += [part for parts in columns.parts.values() for part in parts]
    found = {name: column_of(name) or column_of(columns.sources.get(name, name)) for name in wanted}
    return Record("", {name: fields[own] for name, own in found.items() if own is not None})
