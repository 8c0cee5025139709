"""Reads the rows that `gen pick` chooses among."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from gen.datasets.reader import RowReader
from gen.errors import GenError, suggest
from gen.io.entries import as_entry, entry_text
from gen.io.layouts import named
from gen.io.records import BadRow, BadRows, Record
from gen.io.values import from_cell
from gen.recipe.stats import ENOUGH_ROWS
from gen.tasks.base import AnyTask
from gen.tasks.guessing import Columns
from gen.tasks.rows import Row, is_blank
from gen.utils.console import captured, counted, log
from retrieval.neighbours import source_key

_LABEL_NAMES = ("label", "labels", "tags", "entities", "ラベル", "タグ")
_LEFT_OUT = {
    "blank": "row[ is|s are] blank",
    "labelled": "row[ is|s are] already labelled",
    "filled": "row[ already has a label|s already have labels] in the input",
    "repeated": "row[ repeats|s repeat] an earlier text",
}


class PoolRow(NamedTuple):
    """A row that may be picked."""

    record: Record
    text: str
    row: Any = None  # as the run's task reads it
    number: int = 0  # in the input, from 1
    has_label: bool = False


class Pool(NamedTuple):
    """The rows to choose among, and the names of the columns in which any row that could be picked has a value."""

    rows: list[PoolRow]
    filled_columns: set[str]


class _Skipped(BadRows):
    """Passes over bad rows, which a run with `--skip-bad-rows` has not learned from."""

    def add(self, row: BadRow) -> None:
        pass


def task_rows(reader: RowReader[Any], path: Path) -> Iterator[PoolRow]:
    """Yield the rows of a file as a run reads them for prediction."""
    for record, row in reader.input(path, gold=False):
        yield PoolRow(record, _text_of(row), row, has_label=_has_gold(reader, record))


def gold_rows(task: AnyTask, path: Path) -> Iterator[PoolRow]:
    """Yield the rows of a file that a run learns from or is scored on. Rows that are not labelled yet are left out."""
    for record, row in RowReader(task, _Skipped()).input(path, gold=True):
        yield PoolRow(record, _text_of(row), row)


def _text_of(row: Row) -> str:
    return "" if row.is_blank() else "\n".join(row.input_texts().values())


def _has_gold(reader: RowReader[Any], record: Record) -> bool:
    """Return whether a record can be read as a gold row, and has a label, an entity or a value."""
    with captured(), suppress(GenError):
        rows = reader.rows_of([record], gold=True)
        return any(_is_filled(getattr(row, row.gold_fields[0])) for row in rows)
    return False


def _is_filled(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_filled, value.values() if isinstance(value, dict) else value))
    return not (value is None or (isinstance(value, str) and is_blank(value)))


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
    text = columns.named("text")
    texts = columns.texts() or list(filter(columns.has_words, columns.names))
    fields = [text] if text else [name for name in texts if not columns.has_few_values(name)] or texts[:1]
    if not fields:
        raise GenError(f"{path} has no column of texts among {', '.join(map(repr, columns.names))}. Add --field NAME.")
    log.info(f"Rows are compared by {', '.join(map(repr, fields))}. --field changes that.")
    return fields


def _plain_row(record: Record | BadRow, fields: Sequence[str]) -> PoolRow | BadRow:
    if isinstance(record, BadRow):
        return record
    if missing := [name for name in fields if name not in record.fields]:
        return BadRow(f"{record.place}: no field {missing[0]!r}; {suggest(missing[0], record.fields)}", record.fields)
    text = "\n".join(entry_text(as_entry(record.fields[name]), names=False) for name in fields)
    label = named(record.fields, *_LABEL_NAMES)
    has_label = label is not None and label not in fields and _is_filled(from_cell(record.fields[label]))
    return PoolRow(record, text, has_label=has_label)


class _Sample:
    """Keeps a random sample of the rows that it is given, with each text only once."""

    def __init__(self, size: int, seed: int) -> None:
        self.pool = Pool([], set())
        self.keys = set[int]()
        self.repeats = 0
        self._size = size
        self._rng = Random(seed)

    def add(self, row: PoolRow, key: int) -> None:
        if key in self.keys:
            self.repeats += 1
            return
        self.keys.add(key)
        self.pool.filled_columns.update(filled_columns(row.record))
        if len(self.pool.rows) < self._size:
            self.pool.rows.append(row)
        elif (index := self._rng.randrange(len(self.keys))) < self._size:
            self.pool.rows[index] = row


def read_pool(rows: Iterable[PoolRow], labelled: Container[int], size: int, seed: int) -> Pool:
    """Return up to `size` of the rows, at random. Blank and repeated texts are left out, as are those in `labelled`.

    Rows that have a label are left out too, unless all have one. Their labels may then be guesses that need checking.
    """
    without_label = _Sample(size, seed)
    with_label = _Sample(size, seed)
    left_out = Counter[str]()
    for number, row in enumerate(rows, start=1):
        key = source_key(row.text)
        if is_blank(row.text):
            left_out["blank"] += 1
        elif key in labelled:
            left_out["labelled"] += 1
        else:
            (with_label if row.has_label else without_label).add(row._replace(number=number), key)
    sample = without_label
    if not without_label.keys and with_label.keys:
        log.warning("Every row that can be picked already has a label. Those labels are ignored.")
        sample = with_label
    else:
        left_out["filled"] = len(with_label.keys) + with_label.repeats
        sample.pool.rows[:] = (row for row in sample.pool.rows if source_key(row.text) not in with_label.keys)
        left_out["repeated"] = len(sample.keys & with_label.keys)
    left_out["repeated"] += sample.repeats
    for reason, count in (+left_out).items():
        log.info(f"{counted(count, _LEFT_OUT[reason])}, and cannot be picked.")
    if len(sample.keys) > size:
        log.info(f"The rows are picked from a random {size:,} of the {len(sample.keys):,}. --pool changes that number.")
    return sample.pool


def filled_columns(record: Record) -> Iterator[str]:
    """Yield the columns in which a record has a value."""
    return (name for name, value in record.fields.items() if _is_filled(from_cell(value)))
