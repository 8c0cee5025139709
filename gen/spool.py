"""Typed values in a memory-mapped Arrow file, each as JSON."""

from collections.abc import Iterable
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
from pydantic import TypeAdapter

from gen.cache import REMEDY, cache_root
from gen.errors import writing
from gen.views import View

_SCHEMA = pa.schema({"json": pa.large_binary()})
_VALUES_AT_ONCE = 1024


def write_spool(path: Path, value_type: Any, values: Iterable[Any]) -> None:
    with path.open("wb") as file:
        _write(file, value_type, values)


def open_spool(path: Path, value_type: Any) -> View[Any]:
    with path.open("rb") as file:
        return _mapped(file, value_type)


def spooled(value_type: Any, values: Iterable[Any]) -> View[Any]:
    """In a file with no name, which goes when the view does. It is not in /tmp, which is often memory."""
    with writing(cache_root(), REMEDY), TemporaryFile(dir=cache_root()) as file:
        _write(file, value_type, values)
        return _mapped(file, value_type)


def _write(file: IO[bytes], value_type: Any, values: Iterable[Any]) -> None:
    adapter = TypeAdapter(value_type)
    encoded = (adapter.dump_json(value, exclude_unset=True) for value in values)
    with pa.ipc.new_file(file, _SCHEMA) as writer:
        while batch := list(islice(encoded, _VALUES_AT_ONCE)):
            writer.write(pa.record_batch([batch], _SCHEMA))
    file.flush()


def _mapped(file: IO[bytes], value_type: Any) -> View[Any]:
    column = pa.ipc.open_file(pa.py_buffer(mmap(file.fileno(), 0, access=ACCESS_READ))).read_all()["json"]
    adapter = TypeAdapter(value_type)
    return View(column, lambda cell: adapter.validate_json(cell.as_py()))
