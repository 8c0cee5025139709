"""Parquet files."""

from typing import Any

import pyarrow as pa

from gen.errors import GenError
from gen.io.records import LONGEST_ROW, DataFile, Record, Records, too_long, unreadable
from gen.io.tables import column_names
from gen.io.values import plain

_ROWS_AT_ONCE = 256
_BYTES_PER_CHARACTER = 4


def read_parquet(source: DataFile) -> Records:
    from pyarrow.parquet import ParquetFile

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
