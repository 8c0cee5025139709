"""Reads the rows that `gen pick` chooses among."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from gen.datasets.reader import RowReader
from gen.errors import GenError, suggest
from gen.io.entries import as_entry, entry_text
from gen.io.records import BadRow, Record
from gen.recipe.stats import ENOUGH_ROWS
from gen.tasks.guessing import Columns
from gen.tasks.rows import is_blank
from gen.utils.console import counted, log
from retrieval.neighbours import source_key

_LEFT_OUT = {
    "blank": "row[ is|s are] blank",
    "labelled": "row[ is|s are] already labelled",
    "repeated": "row[ repeats|s repeat] an earlier text",
}


class PoolRow(NamedTuple):
    """A row that may be picked."""

    record: Record
    text: str
    row: Any = None  # as the run's task reads it
    number: int = 0  # in the input, from 1


class Pool(NamedTuple):
    """The rows to choose among, and the names of the input's columns that have any value."""

    rows: list[PoolRow]
    filled_columns: set[str]


def task_rows(reader: RowReader[Any], path: Path) -> Iterator[PoolRow]:
    """Yield the rows of a file as a run reads them."""
    for record, row in reader.input(path, gold=False):
        yield PoolRow(record, "" if row.is_blank() else "\n".join(row.input_texts().values()), row)


def plain_rows(reader: RowReader[Any], path: Path, fields: Sequence[str]) -> tuple[Sequence[str], Iterator[PoolRow]]:
    """Return the columns that hold the text, and the rows of a file. Without `fields`, those columns are guessed."""
    records = iter(reader.stored_records(path))
    first = list(islice(records, ENOUGH_ROWS))
    good = [record.fields for record in first if isinstance(record, Record)]
    if good and not fields:
        fields = _text_columns(Columns(good), path)
    rows = (_plain_row(record, fields) for record in chain(first, records))
    return fields, reader.bad_rows.without(rows)


def _text_columns(columns: Columns, path: Path) -> list[str]:
    """Return the column named `text`, or else the columns that hold words and are not a few repeated values."""
    named = columns.named("text")
    texts = columns.texts() or list(filter(columns.has_words, columns.names))
    fields = [named] if named else [name for name in texts if not columns.has_few_values(name)] or texts[:1]
    if not fields:
        raise GenError(f"{path} has no column of texts among {', '.join(map(repr, columns.names))}. Add --field NAME.")
    log.info(f"Rows are compared by {', '.join(map(repr, fields))}. --field changes that.")
    return fields


def _plain_row(record: Record | BadRow, fields: Sequence[str]) -> PoolRow | BadRow:
    if isinstance(record, BadRow):
        return record
    if missing := [name for name in fields if name not in record.fields]:
        return BadRow(f"{record.place}: no field {missing[0]!r}; {suggest(missing[0], record.fields)}", record.fields)
    return PoolRow(record, "\n".join(entry_text(as_entry(record.fields[name]), names=False) for name in fields))


def read_pool(rows: Iterable[PoolRow], labelled: Container[int], size: int, seed: int) -> Pool:
    """Return up to `size` of the rows, at random. Blank and repeated texts are left out, as are those in `labelled`."""
    rng = Random(seed)
    pool = Pool([], set())
    seen = set[int]()
    left_out = Counter[str]()
    for number, row in enumerate(rows, start=1):
        pool.filled_columns.update(filled_columns(row.record))
        key = source_key(row.text)
        if is_blank(row.text):
            left_out["blank"] += 1
        elif key in labelled or key in seen:
            left_out["labelled" if key in labelled else "repeated"] += 1
        else:
            seen.add(key)
            if len(pool.rows) < size:
                pool.rows.append(row._replace(number=number))
            elif (index := rng.randrange(len(seen))) < size:
                pool.rows[index] = row._replace(number=number)
    for reason, count in left_out.items():
        log.info(f"{counted(count, _LEFT_OUT[reason])}, and cannot be picked.")
    if len(seen) > size:
        log.info(f"The rows are picked from a random {size:,} of the {len(seen):,}. --pool changes that number.")
    return pool


def filled_columns(record: Record) -> Iterator[str]:
    """Yield the columns in which a record has a value."""
    return (name for name, value in record.fields.items() if value not in (None, "", []))
