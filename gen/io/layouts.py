"""Layouts: the ways in which other tools arrange a task's fields in records, whatever format holds those."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, groupby
from typing import Any, NamedTuple

from gen.errors import AmbiguousFileError, GenError
from gen.io.records import BadRow, DataFile, Record, Records
from gen.utils.console import counted, say_once

Fields = Mapping[str, Any]


class Wanted(NamedTuple):
    """What a layout is to make of a file. Rows to predict need no `gold` fields, and none of them is left out."""

    source: DataFile
    gold: bool
    renamed: Mapping[str, str]  # `data.fields`
    text_field: str = "text"  # the task's name for the text that spans lie in
    gold_field: str = "target"  # the task's name for its first gold field

    def name(self, field: str) -> str:
        """The name under which a field is looked for."""
        return self.renamed.get(field) or field

    @property
    def text(self) -> str:
        return self.name(self.text_field)

    @property
    def answer(self) -> str:
        return self.name(self.gold_field)


class LeftOut(Exception):
    """A record that is no example. The argument finishes a sentence about such rows."""


class Layout(NamedTuple):
    """`rows` makes any number of rows out of one record or, with `key`, out of a run of records that share it."""

    name: str  # for messages; empty for one that looks at every file
    recognises: Callable[[Fields, Wanted], object]  # by the file's first record
    rows: Callable[[list[Fields], Wanted], Iterable[Fields]]
    key: Callable[[Fields], object] | None = None  # None, for a record, continues the run


def laid_out(records: Iterable[Record | BadRow], layouts: Iterable[Layout], wanted: Wanted) -> Records:
    """Records with the task's own fields added, by each of the layouts that recognises them."""
    for layout in layouts:
        records = _through(iter(records), layout, wanted)
    return iter(records)


def _through(records: Records, layout: Layout, wanted: Wanted) -> Records:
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
        yield from (each for each in run if isinstance(each, BadRow))
        if good := [each for each in run if isinstance(each, Record)]:
            try:
                made = list(layout.rows([each.fields for each in good], wanted))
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
    last: object = None

    def carried(record: Record | BadRow) -> object:
        nonlocal last
        own = key(record.fields) if key and isinstance(record, Record) else None
        last = last if own in (None, "") else own
        return last

    return (list(run) for _, run in groupby(records, carried)) if key else ([record] for record in records)


def named(fields: Fields, *wanted: str) -> str | None:
    """The first of the wanted names that a record has, in any case and with spaces for underscores."""
    names = {"_".join(str(name).casefold().split()): name for name in fields}
    return next((names[each] for each in wanted if each in names), None)
