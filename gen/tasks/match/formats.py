"""Files of pairs: Ditto's lines, and tables with a column for each field of each side."""

import re
from collections.abc import Iterator
from pathlib import Path

from gen.errors import GenError
from gen.records import Record, read_whole_lines
from gen.tables import read_csv

_COLUMN = re.compile(r"(?:^|\s)COL (.*?) VAL(?=\s|$)")


def read_ditto(path: Path) -> Iterator[Record]:
    """`left<TAB>right<TAB>label`, with no header and no quoting. The label may be left out."""
    for place, text in read_whole_lines(path):
        if not text.strip():
            continue
        left, *rest = text.rstrip("\r\n").split("\t")
        if len(rest) not in (1, 2):
            raise GenError(
                f"{place}: {len(rest) + 1} columns, and a line of Ditto's format is left, right and a label, with "
                "tabs between them. For a file of another kind, set data.format=csv or data.format=jsonl."
            )
        values = [_entry(left), _entry(rest[0]), *rest[1:]]
        yield Record(place, dict(zip(("left", "right", "label"), values, strict=False)))


def read_pairs_csv(path: Path) -> Iterator[Record]:
    """Without a column `left`, the columns `left_name`, `left_city` and so on are a record. Its id is left out."""
    for place, fields in read_csv(path):
        records = {
            side: {
                name.removeprefix(f"{side}_"): value
                for name, value in fields.items()
                if name.startswith(f"{side}_") and name != f"{side}_id"
            }
            for side in ("left", "right")
            if side not in fields
        }
        yield Record(place, {**fields, **{side: record for side, record in records.items() if record}})


def _entry(text: str) -> str | dict[str, str]:
    """
    >>> _entry("COL title VAL visio 2007 COL maker VAL  COL price VAL 9.95 ")
    {'title': 'visio 2007', 'maker': '', 'price': '9.95'}
    """
    before, *parts = _COLUMN.split(text)
    record = dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
    # Whatever does not split cleanly stays as it is, so that nothing is lost.
    return record if parts and not before.strip() and 2 * len(record) == len(parts) else text.strip()
