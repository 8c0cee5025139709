"""Tells the rows that nobody has labelled yet from those to which no label applies, in a file with several labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log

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
    if not (stretch := _long_stretch(stretches, _EMPTY)):
        return set()
    if stretch is stretches[-1] and not _is_sorted(stretches[:-1]):
        return _left_out([stretch], f"the labels are empty from here to the end. {remedy}")
    raise GenError(
        f"{stretch.place}: the labels of the {len(stretch.rows):,} rows from here are empty. Either nobody has "
        f"labelled them yet, or no label applies. {remedy} Rows that are still empty are then left out. If a label "
        "applies to every row, remove those that are not labelled."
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


def _is_sorted(stretches: list[_Stretch]) -> bool:
    """Return whether rows are sorted by their labels. A spreadsheet then puts the empty cells last."""
    is_grouped = len({stretch.cell for stretch in stretches}) == len(stretches) > 1
    return is_grouped and stretches[-1].rows.stop >= _ROWS_PER_SORTED_STRETCH * len(stretches)


def _left_out(stretches: list[_Stretch], reason: str) -> set[int]:
    positions = {position for stretch in stretches for position in stretch.rows}
    rows = counted(len(positions), "row[ is|s are] left out as not labelled")
    warn_once(f"{stretches[0].place}: {rows}, because {reason}")
    return positions
