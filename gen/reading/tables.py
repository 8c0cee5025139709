"""Rows of cells to records: where the header is, and what its columns are called."""

import unicodedata
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import NamedTuple

from gen.console import say_once
from gen.errors import GenError

HEAD_ROWS = 20  # the header is one of these
QUOTING = "A cell with a separator, a line break or a quote must stand in quotes, with its own quotes doubled."


class Fit(NamedTuple):
    """How like a table some rows look. Greater is better."""

    named: int  # expected names in the header
    has_columns: bool
    regular: int  # rows as wide as the header
    width: int
    header: int  # its position


def fit(head: Sequence[Sequence[str]], expected: Collection[str]) -> Fit:
    """The header is the first row with the most expected names. With none, it is the first that is not a title.

    >>> fit([["Export of May", ""], ["ID", " Source "], ["7", "source"]], ["source"]).header
    1
    """
    if not head:
        return Fit(0, False, 0, 0, 0)
    keys = set(map(_key, expected))
    named = [len(keys.intersection(map(_key, cells))) for cells in head]
    header = named.index(max(named)) if any(named) else _after_titles(head)
    width = len(head[header])
    return Fit(named[header], width > 1, sum(len(cells) == width for cells in head[header:]), width, header)


def column_names(place: str, header: Sequence[str], expected: Collection[str], titles: int = 0) -> list[str]:
    """A name that differs from an expected one only in case, width, or spaces for underscores becomes that one."""
    if titles:
        say_once(f"{place} is read as the header, and what is above it as a title.")
    names = [cell.strip() for cell in header]
    spelling = {_key(name): name for name in expected if name not in names}
    names = [name if name in expected else spelling.get(_key(name), name) for name in names]
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise GenError(f"{place}: the header has {', '.join(map(repr, twice))} twice. Give each column its own name.")
    return names


def by_name(names: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    """A column with no name is kept where it has a value."""
    columns = enumerate(zip_longest(names, cells, fillvalue=""), start=1)
    return {name or f"column {number}": cell for number, (name, cell) in columns if name or cell}


def is_empty(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def _key(name: str) -> str:
    """
    >>> _key(" Answer Start") == _key("ａｎｓｗｅｒ_start")
    True
    """
    return "_".join(unicodedata.normalize("NFKC", name).casefold().split())


def _after_titles(head: Sequence[Sequence[str]]) -> int:
    """A title fills one cell, above rows that mostly fill several. So does a header after pandas' unnamed index."""
    if len(head[0]) == 2 and not head[0][0].strip():
        return 0
    has_several = [sum(bool(cell.strip()) for cell in cells) > 1 for cells in head]
    first = has_several.index(True) if any(has_several) else 0
    below = has_several[first + 1 :]
    return first if 2 * sum(below) > len(below) else 0
