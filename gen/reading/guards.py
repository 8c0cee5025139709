"""The apostrophe that keeps a spreadsheet from taking a cell for a formula, and the tables that have it."""

import re
from collections.abc import Collection

BYTE_ORDER_MARK = "\ufeff"  # without it, Excel takes a file to be in the system's encoding

# Japanese Excel also takes the wide signs.
_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def guarded(cell: str) -> str:
    """
    >>> [guarded(cell) for cell in ("=1+1", "-5", "'@bo")]
    ["'=1+1", '-5', "''@bo"]
    """
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def is_written_by_gen(header: Collection[str], has_mark: bool) -> bool:
    """By the column that each command adds. In any other table, an apostrophe is the user's text."""
    added = ("prediction", "neighbours", "cluster", "link") if has_mark else ("prediction", "neighbours")
    return any(name in header for name in added)
