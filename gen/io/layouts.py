"""Converts records from other tools' layouts. A layout is an arrangement of a task's fields, in any file format."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, groupby
from typing import Any, NamedTuple

from gen.errors import AmbiguousFileError, GenError
from gen.io.records import BadRow, DataFile, Record, Records
from gen.io.tables import normalised_name
from gen.utils.console import counted, say_once

Fields = Mapping[str, Any]


class Wanted(NamedTuple):
    """Says which fields a layout must produce. Without `gold`, the rows are to be predicted, and none is left out."""

    source: DataFile
    gold: bool
    renamed: Mapping[str, str]  # `data.fields`
    text_field: str = "text"  # the task's name for the text that spans lie in
    gold_field: str = "target"  # the task's name for its first gold field

    def name(self, field: str) -> str:
        """Return the column name under which a field is looked for."""
        return self.renamed.get(field) or field

    @property
    def text(self) -> str:
        return self.name(self.text_field)

    @property
    def answer(self) -> str:
        return self.name(self.gold_field)


class LeftOut(Exception):
    """Tells that a record is not an example. The argument completes the sentence "... rows are left out, because"."""


class Layout(NamedTuple):
    """Recognises and converts one layout. `rows` gets one record or, with `key`, consecutive records with one key."""

    name: str  # for messages; empty for one that looks at every file
    recognises: Callable[[Fields, Wanted], object]  # by the file's first record
    rows: Callable[[list[Fields], Wanted], Iterable[Fields]]
    key: Callable[[Fields], object] | None = None  # a record whose key is None joins the group before it


def laid_out(records: Iterable[Record | BadRow], layouts: Iterable[Layout], wanted: Wanted) -> Records:
    """Return the records with the task's own fields, which each layout that recognises the file adds in turn."""
    for layout in layouts:
        records = _through(iter(records), layout, wanted)
    return iter(records)


def _through(records: Records, layout: Layout, wanted: Wanted) -> Records:
    """Convert the records with a layout if it recognises the first good one. Otherwise yield them unchanged."""
    for first in records:
        if isinstance(first, Record):
            break
        yield first
    else:
        return
    if not layout.recognises(first.fields, wanted):
        yield from chain([first], records)
        return
    if layout.name:
        say_once(f"{wanted.source.name} is read as {layout.name}.")
    left_out = Counter[str]()
    for run in _runs(chain([first], records), layout.key):
        yield from (record for record in run if isinstance(record, BadRow))
        if good := [record for record in run if isinstance(record, Record)]:
            try:
                made = list(layout.rows([record.fields for record in good], wanted))
            except LeftOut as reason:
                left_out[str(reason)] += 1
            except AmbiguousFileError:
                raise
            except (GenError, ValueError, TypeError, KeyError, AttributeError, IndexError) as error:
                cause = error if isinstance(error, GenError) else f"not {layout.name} ({error!r})."
                yield BadRow(f"{good[0].place}: {cause} Mend or remove the row.", good[0].fields)
            else:
                yield from (Record(good[0].place, fields) for fields in made)
    for words, count in left_out.items():
        say_once(f"{wanted.source.name}: {counted(count, f'row[ is|s are] left out, because {words}')}.")


def _runs(records: Iterable[Record | BadRow], key: Callable[[Fields], object] | None) -> Iterator[list[Any]]:
    """Group consecutive records that have the same key. Without a key function, each record is its own group."""
    last: object = None

    def carried(record: Record | BadRow) -> object:
        nonlocal last
        own = key(record.fields) if key and isinstance(record, Record) else None
        last = last if own in (None, "") else own
        return last

    return (list(run) for _, run in groupby(records, carried)) if key else ([record] for record in records)


def named(fields: Fields, *wanted: str) -> str | None:
    """Return a record's column for the first of the wanted names that it has, ignoring case, width and spacing."""
    names = {normalised_name(str(name)): name for name in fields}
    return next((names[key] for key in wanted if key in names), None)
