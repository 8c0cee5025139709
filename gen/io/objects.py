"""Reads rows that are given from Python: dicts, a pandas DataFrame or a `datasets.Dataset`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from reprlib import repr as short_repr
from typing import Any

from gen.errors import GenError
from gen.io.parquet import class_names_in
from gen.io.records import Record
from gen.io.tables import column_names
from gen.io.values import plain

Rows = Iterable[Any]
_REMEDY = 'Give a list like [{"source": "..."}], a DataFrame, or one split of a Dataset.'


def holds_rows(value: Any) -> bool:
    """Return whether a config's value is the data itself, and not the names of files."""
    is_listed = isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value)
    return is_listed or is_frame(value) or hasattr(value, "column_names")


def read_objects(
    rows: Rows, name: str = "rows", expected: Collection[str] = (), text_field: str | None = None
) -> Iterator[Record]:
    """Yield the record of each row. With a `text_field`, a string or a missing value is a row that has only that."""
    if not (isinstance(rows, Iterable) or hasattr(rows, "__getitem__")):
        raise GenError(f"{name} is {short_repr(rows)}, which holds no rows. {_REMEDY}")
    for position, fields in enumerate(_frame_rows(rows, name, expected) if is_frame(rows) else rows):
        if text_field and not isinstance(fields, Mapping) and isinstance(plain(fields), str | None):
            fields = {text_field: fields}
        if not isinstance(fields, Mapping):
            raise GenError(f"{name}[{position}] is a {type(fields).__name__}, and a row has named fields. {_REMEDY}")
        yield Record(f"{name}[{position}]", {key: plain(value) for key, value in fields.items()})


def dataset_class_names(rows: Rows) -> dict[str, list[str]]:
    """Return the names for the numbers in each `ClassLabel` column of a `datasets.Dataset`."""
    features: Any = getattr(rows, "features", None) if hasattr(rows, "column_names") else None
    return class_names_in(features.to_dict()) if hasattr(features, "to_dict") else {}


def is_frame(value: Any) -> bool:
    """Return whether a value is a pandas DataFrame, without importing pandas."""
    return hasattr(value, "itertuples")


def is_series(value: Any) -> bool:
    """Return whether a value is a pandas Series, which may be a row or a column of a DataFrame."""
    return hasattr(value, "to_frame") and hasattr(value, "iloc") and not is_frame(value)


def _frame_rows(frame: Any, name: str, expected: Collection[str]) -> Iterator[dict[str, Any]]:
    names = column_names(name, list(map(str, frame.columns)), expected)
    return (dict(zip(names, values, strict=True)) for values in frame.itertuples(index=False, name=None))
