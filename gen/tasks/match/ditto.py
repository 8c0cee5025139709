"""Reads Ditto's format, which has a pair and its label on each line."""

import re
from typing import Any

from gen.errors import GenError
from gen.io.lines import Line, read_lines, record_of
from gen.io.records import DataFile, Records
from gen.utils.console import counted

_COLUMN = re.compile(r"(?<!\S)COL\s((?:(?!\sCOL\s).)*?)\sVAL(?=\s|$)")


def read_ditto(source: DataFile) -> Records:
    """Read lines of `left<TAB>right<TAB>label`, with no header and no quoting. The label may be left out."""
    return (record_of([line], _pair, line) for line in read_lines(source) if line.text.strip())


def _pair(line: Line) -> dict[str, Any]:
    left, *rest = line.text.rstrip("\r\n").split("\t")
    if not rest or any(rest[2:]):
        raise GenError(
            f"{line.place}: {counted(len(rest) + 1, 'column[|s]')}, and a line of Ditto's format is left, right and a "
            "label, with tabs between them. For a file of another kind, set data.format=csv or data.format=jsonl."
        )
    return dict(zip(("left", "right", "label"), [_entry(left), _entry(rest[0]), *rest[1:]], strict=False))


def _entry(text: str) -> str | dict[str, str]:
    """Parse one side as a record. A side that is not in Ditto's notation stays a text.

    >>> _entry("COL title VAL visio 2007 COL maker VAL  COL price VAL 9.95 ")
    {'title': 'visio 2007', 'maker': '', 'price': '9.95'}
    """
    before, *parts = _COLUMN.split(text)
    record = dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
    # Whatever does not split cleanly stays as it is, so that nothing is lost.
    return record if parts and not before.strip() and 2 * len(record) == len(parts) else text.strip()
