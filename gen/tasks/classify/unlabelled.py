"""Tells the rows that nobody has labelled yet from those to which no label applies, in a file with several labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log

from scipy.special import rel_entr

from gen.config.field_templates import columns_of
from gen.errors import GenError
from gen.io.layouts import Wanted
from gen.io.records import Record
from gen.io.values import as_text, from_cell
from gen.utils.console import counted, warn_once

_EMPTY = ""
_EMPTY_LIST = "[]"
_SHORTEST_BY_CHANCE = 2.5  # rows. It keeps a few empty rows of a small file from counting as a long stretch
# A stretch is long if it has this many times the rows that chance would give. People stop labelling part of the way
# down a file, so less is needed at its end.
_TIMES_CHANCE = {"end": 4, "inside": 10}
_ROWS_PER_SORTED_STRETCH = 3
_MOSTLY_EMPTY = 0.7
_ENOUGH_EVIDENCE = 25.0  # the log of a likelihood ratio


@dataclass(slots=True)
class _Stretch:
    """Consecutive rows that have the same label cell."""

    cell: str
    rows: range
    place: str  # of the first row


def unlabelled_rows(records: Iterable[Record], wanted: Wanted) -> set[int]:
    """Return the positions of the records that are not labelled yet, and log a warning about them.

    An empty cell or null usually means that no label applies. It means "not labelled" if other rows write `[]` for
    no label, or if the file ends in a long stretch of empty cells.

    Raises:
        GenError: if a long stretch of empty cells could mean either.
    """
    stretches = _stretches(records, wanted)
    empty = [stretch for stretch in stretches if stretch.cell == _EMPTY]
    no_label = "0 in its label columns" if wanted.source.config.classify.label_columns else "[]"
    remedy = f"Write {no_label} for each row to which no label applies."
    if any(stretch.cell == _EMPTY_LIST for stretch in stretches):
        if empty:
            return _left_out(empty, f"other rows say that no label applies, and these are empty. {remedy}")
        if stretch := _long_stretch(stretches, _EMPTY_LIST):
            warn_once(
                f"{stretch.place}: the {len(stretch.rows):,} rows from here all say that no label applies, and are "
                "used so. If they are only not labelled yet, remove them."
            )
        return set()
    if stretch := _long_stretch(stretches, _EMPTY):
        if stretch is stretches[-1] and not _is_sorted(stretches[:-1]) and not _sparse_end(stretches[:-1]):
            return _left_out([stretch], f"the labels are empty from here to the end. {remedy}")
        rows = f"the {len(stretch.rows):,} rows from here"
    elif stretch := _sparse_end(stretches):
        rows = "most rows from here to the end"
    else:
        return set()
    raise GenError(
        f"{stretch.place}: the labels of {rows} are empty. Either nobody has labelled them yet, or no label applies. "
        f"{remedy} Rows that are still empty are then left out. If a label applies to every row, remove those that "
        "are not labelled."
    )


def _stretches(records: Iterable[Record], wanted: Wanted) -> list[_Stretch]:
    stretches = list[_Stretch]()
    for position, record in enumerate(records):
        cell = _label_cell(record, wanted)
        if stretches and stretches[-1].cell == cell:
            stretches[-1].rows = range(stretches[-1].rows.start, position + 1)
        else:
            stretches.append(_Stretch(cell, range(position, position + 1), record.place))
    return stretches


def _label_cell(record: Record, wanted: Wanted) -> str:
    """Return a record's labels as a text. A record that lacks the field is a bad row, and does not count as empty."""
    fields = record.fields
    columns = columns_of(wanted.source.config.data.templates.get(wanted.gold_field, ""))
    if cells := [as_text(fields[column]).strip() for column in columns if column in fields]:
        return ";".join(filter(None, cells))
    return as_text(from_cell(fields.get(wanted.answer, fields.get(wanted.gold_field, "?")))).strip()


def _long_stretch(stretches: list[_Stretch], cell: str) -> _Stretch | None:
    """Return the first stretch with this cell that is much longer than the rest of the file would give by chance."""
    own = [stretch for stretch in stretches if stretch.cell == cell]
    own_rows = sum(len(stretch.rows) for stretch in own)
    for stretch in own:
        other_rows = stretches[-1].rows.stop - len(stretch.rows) + 2
        fraction = (own_rows - len(stretch.rows) + 1) / other_rows
        by_chance = max(log(other_rows) / -log(fraction), _SHORTEST_BY_CHANCE)
        where = "end" if stretch is stretches[-1] else "inside"
        if len(stretch.rows) >= _TIMES_CHANCE[where] * by_chance:
            return stretch
    return None


def _sparse_end(stretches: list[_Stretch]) -> _Stretch | None:
    """Return the start of a last part in which far more cells are empty than before.

    That happens when a few picked rows are labelled in place.
    """
    total = stretches[-1].rows.stop if stretches else 0
    empty = [stretch for stretch in stretches if stretch.cell == _EMPTY]
    empty_after = sum(len(stretch.rows) for stretch in empty)
    empty_before = 0
    best = None
    most_evidence = _ENOUGH_EVIDENCE
    for stretch in empty:
        rows = total - stretch.rows.start
        usual = (empty_before + 1) / (stretch.rows.start + 2)
        fraction = empty_after / rows
        evidence = rows * (rel_entr(fraction, usual) + rel_entr(1 - fraction, 1 - usual))
        if fraction >= _MOSTLY_EMPTY and usual <= _MOSTLY_EMPTY / 2 and stretch.rows.start and evidence > most_evidence:
            best = stretch
            most_evidence = evidence
        empty_before += len(stretch.rows)
        empty_after -= len(stretch.rows)
    return best


def _is_sorted(stretches: list[_Stretch]) -> bool:
    """Return whether rows are sorted by their labels. A spreadsheet then puts the empty cells last."""
    is_grouped = len({stretch.cell for stretch in stretches}) == len(stretches) > 1
    return is_grouped and stretches[-1].rows.stop >= _ROWS_PER_SORTED_STRETCH * len(stretches)


def _left_out(stretches: list[_Stretch], reason: str) -> set[int]:
    positions = {position for stretch in stretches for position in stretch.rows}
    rows = counted(len(positions), "row[ is|s are] left out as not labelled")
    warn_once(f"{stretches[0].place}: {rows}, because {reason}")
    return positions
