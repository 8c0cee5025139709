"""Rows that were given from Python: dicts, a pandas DataFrame or a `datasets.Dataset`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from gen.errors import GenError
from gen.reading.records import Record
from gen.reading.tables import column_names

Rows = Iterable[Any]


def holds_rows(value: Any) -> bool:
    """Whether a config's value is the data itself, and not the names of files."""
    is_listed = isinstance(value, list | tuple) and any(isinstance(each, Mapping) for each in value)
    return is_listed or _is_frame(value) or hasattr(value, "column_names")


def read_objects(rows: Rows, name: str = "rows", expected: Collection[str] = ()) -> Iterator[Record]:
    for position, fields in enumerate(_frame_rows(rows, name, expected) if _is_frame(rows) else rows):
        if not isinstance(fields, Mapping):
            raise GenError(
                f"{name}[{position}] is a {type(fields).__name__}. Give a list like "
                '[{"source": "..."}], a DataFrame, or one split of a Dataset.'
            )
        yield Record(f"{name}[{position}]", fields)


def _is_frame(value: Any) -> bool:
    return hasattr(value, "itertuples")


def _frame_rows(frame: Any, name: str, expected: Collection[str]) -> Iterator[dict[str, Any]]:
    names = column_names(name, list(map(str, frame.columns)), expected)
    for values in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
        yield dict(zip(names, map(_plain, values), strict=True))


def _plain(value: Any) -> Any:
    """pandas holds a list as an array."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value
