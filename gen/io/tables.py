"""Converts rows of cells to records: finds the header, names the columns, and escapes cells that look like formulas."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import NamedTuple

from gen.errors import GenError
from gen.utils.console import say_once

ADDED_COLUMNS = {"prediction", "neighbours", "cluster", "link"}  # by the commands that write rows
HEAD_ROWS = 20  # the header is one of these
QUOTING = "A cell with a separator, a line break or a quote must stand in quotes, with its own quotes doubled."


class Fit(NamedTuple):
    """Scores how much some rows look like a table. A greater tuple is better."""

    named: int  # expected names in the header
    has_columns: bool
    regular: int  # rows as wide as the header
    width: int
    header: int  # its position


def fit(head: Sequence[Sequence[str]], expected: Collection[str]) -> Fit:
    """Score some rows as a table. Its header is the first row with the most expected names, or the first after titles.

    >>> fit([["Export of May", ""], ["ID", " Source "], ["7", "source"]], ["source"]).header
    1
    """
    if not head:
        return Fit(0, False, 0, 0, 0)
    keys = set(map(normalised_name, expected))
    named = [len(keys.intersection(map(normalised_name, cells))) for cells in head]
    header = named.index(max(named)) if any(named) else _after_titles(head)
    width = len(head[header])
    return Fit(named[header], width > 1, sum(len(cells) == width for cells in head[header:]), width, header)


def column_names(place: str, header: Sequence[str], expected: Collection[str], titles: int = 0) -> list[str]:
    """Return a header's names. One that differs from an expected name only in case, width or spaces is respelled."""
    if titles:
        say_once(f"{place} is read as the header, and what is above it as a title.")
    names = [cell.strip() for cell in header]
    spelling = {normalised_name(name): name for name in expected if name not in names}
    names = [name if name in expected else spelling.get(normalised_name(name), name) for name in names]
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise GenError(f"{place}: the header has {', '.join(map(repr, twice))} twice. Give each column its own name.")
    return names


def by_name(names: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    """Return a row's cells by their column names. A column with no name is kept only where it has a value."""
    columns = enumerate(zip_longest(names, cells, fillvalue=""), start=1)
    return {name or f"column {number}": cell for number, (name, cell) in columns if name or cell}


def is_empty(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def normalised_name(name: str) -> str:
    """Return a column name without differences of case, character width and spacing.

    >>> normalised_name(" Answer Start") == normalised_name("ａｎｓｗｅｒ_start")
    True
    """
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def _after_titles(head: Sequence[Sequence[str]]) -> int:
    """Return the index of the first row after any titles. A title fills one cell, above rows that fill several."""
    if len(head[0]) == 2 and not head[0][0].strip():  # a header after pandas' unnamed index
        return 0
    has_several = [sum(bool(cell.strip()) for cell in cells) > 1 for cells in head]
    first = has_several.index(True) if any(has_several) else 0
    below = has_several[first + 1 :]
    return first if 2 * sum(below) > len(below) else 0


BYTE_ORDER_MARK = "\ufeff"  # without it, Excel takes a file to be in the system's encoding

# Japanese Excel also takes the wide signs.
_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def guarded(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula.

    >>> [guarded(cell) for cell in ("=1+1", "-5", "'@bo")]
    ["'=1+1", '-5', "''@bo"]
    """
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    """Remove the apostrophe that `guarded` has added."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def is_written_by_gen(header: Collection[str], has_mark: bool) -> bool:
    """Return whether a header has a column that a command adds. Only such a table has guarded cells."""
    added = ADDED_COLUMNS if has_mark else {"prediction", "neighbours"}
    has_record = any(name.startswith("prediction_") and f"{name}_score" in header for name in header)
    has_pairs = all(name in header for name in ("left_row", "right_row", "label"))
    return any(name in header for name in added) or has_record or has_pairs
