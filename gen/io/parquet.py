"""Reads and writes Parquet files."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from gen.errors import GenError
from gen.io.records import LONGEST_ROW, DataFile, Record, Records, too_long, unreadable
from gen.io.tables import column_names
from gen.io.values import Number, as_text, plain
from gen.utils.extras import require
from gen.utils.inputs import register_input

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 256
_ROWS_PER_GROUP = 4096
_BYTES_PER_CHARACTER = 4


def read_parquet(source: DataFile) -> Records:
    """Yield the rows of a Parquet file, a batch at a time."""
    require("pyarrow", f"reading {source.name}")
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    register_input(source.path)
    try:
        with source.path.open("rb") as stream, ParquetFile(stream) as file:
            _check_sizes(source, file.metadata)
            names = column_names(source.name, file.schema_arrow.names, source.expected)
            batches = (batch.rename_columns(names) for batch in file.iter_batches(_ROWS_AT_ONCE))
            for number, fields in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                place = f"{source.name}, row {number}"
                if sum(len(value) for value in fields.values() if isinstance(value, str)) > LONGEST_ROW:
                    raise too_long(place)
                yield Record(place, plain(fields))
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise unreadable(source.name, error) from error
    except (pa.ArrowException, OSError, ValueError) as error:
        raise GenError(f"{source.name} is not a whole Parquet file ({error}). Copy or save it again.") from error


def _check_sizes(source: DataFile, metadata: Any) -> None:
    """Refuse rows that are too long, before anything is unpacked."""
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if group.total_byte_size > max(group.num_rows, 1) * LONGEST_ROW * _BYTES_PER_CHARACTER:
            raise too_long(f"{source.name}, row group {number + 1}")


@lru_cache(8)
def _stored_class_names(path: Path, _changed: int) -> dict[str, list[str]]:
    from pyarrow.parquet import read_schema

    with suppress(OSError, ValueError, LookupError, TypeError):
        return class_names_in(json.loads((read_schema(path).metadata or {})[b"huggingface"])["info"]["features"])
    return {}


def class_names(path: Path) -> dict[str, list[str]]:
    """Return the names for the numbers in each column, if Hugging Face's `datasets` wrote them into the file."""
    if path.suffix.lower() not in (".parquet", ".pq") or not path.is_file():
        return {}
    return _stored_class_names(path, path.stat().st_mtime_ns)


def class_names_in(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel`, or list of them, among the `features` of a dataset as JSON.

    >>> class_names_in({"text": {"dtype": "string"}, "label": {"names": ["no", "yes"]}})
    {'label': ['no', 'yes']}
    """
    names = {}
    for column, feature in features.items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and isinstance(inner.get("names"), list):
            names[column] = inner["names"]
    return names


def write_parquet(rows: Callable[[], Iterable[Mapping[str, Any]]], file: BinaryIO) -> None:
    """Write rows as Parquet. A column of one plain type gets that type, and any other holds text or JSON."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    kinds = defaultdict[str, set[str]](set)
    for row in rows():
        for name, value in row.items():
            kinds[name].update(() if value is None else [_kind(value)])
    schema = pa.schema({name: _column_type(column_kinds) for name, column_kinds in kinds.items()})
    types = {field.name: str(field.type) for field in schema}
    with ParquetWriter(file, schema) as writer:
        remaining = iter(rows())
        while batch := list(islice(remaining, _ROWS_PER_GROUP)):
            columns = [[_as(kind, row.get(name)) for row in batch] for name, kind in types.items()]
            writer.write_batch(pa.record_batch(columns, schema=schema))


def _column_type(kinds: set[str]) -> pa.DataType:
    """Return the first type that holds all the kinds of a column's values. A "long" is too large for a float."""
    import pyarrow as pa

    types = {
        pa.bool_(): {"bool"},
        pa.int64(): {"int", "long"},
        pa.float64(): {"int", "float"},
        pa.list_(pa.string()): {"texts"},
    }
    fitting = (arrow_type for arrow_type, held in types.items() if kinds and kinds <= held)
    return next(fitting, pa.string())


def _kind(value: Any) -> str:
    if isinstance(value, list):
        return "texts" if all(isinstance(item, str) for item in value) else "other"
    if isinstance(value, Number):
        return "float" if value.fits_a_float else "other"
    if isinstance(value, int) and abs(value) > 2**53:
        return "long" if abs(value) < 2**63 else "other"
    return type(value).__name__


def _as(arrow_type: str, value: Any) -> Any:
    if value is None:
        return None
    return as_text(value) if arrow_type == "string" else float(value) if arrow_type == "double" else value
