"""Provides sequences that need not fit in memory. Their values are computed on demand, or read from a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

from pydantic import TypeAdapter

from gen.errors import writing
from gen.utils.cache import REMEDY, cache_root

T = TypeVar("T")
_VALUES_AT_ONCE = 1024


class LazySequence(Sequence[T]):
    """Computes each value from its key whenever it is read.

    >>> squares = LazySequence(range(5), lambda number: number**2)
    >>> squares[-1], squares[1:3], len(squares)
    (16, [1, 4], 5)
    """

    def __init__(self, keys: Any, value: Callable[[Any], T]) -> None:
        self._keys = keys
        self._value = value

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        return list(map(self._value, self._keys[index])) if isinstance(index, slice) else self._value(self._keys[index])

    def __iter__(self) -> Iterator[T]:
        return map(self._value, self._keys)


def in_chunks(values: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Yield consecutive slices of `size` values. The last may be shorter."""
    return (values[start : start + size] for start in range(0, len(values), size))


def write_arrow(path: Path, value_type: Any, values: Iterable[Any]) -> None:
    """Write values of a type that pydantic can serialise to an Arrow file, each as JSON."""
    with path.open("wb") as file:
        _write(file, value_type, values)


def open_arrow(path: Path, value_type: Any) -> LazySequence[Any]:
    """Return the values that `write_arrow` has written. The file is memory-mapped."""
    with path.open("rb") as file:
        return _mapped(file, value_type)


def memory_mapped(value_type: Any, values: Iterable[Any]) -> LazySequence[Any]:
    """Move the values into a temporary file, which is deleted with the returned sequence.

    The file is in the cache's folder, because /tmp is often held in memory.
    """
    with writing(cache_root(), REMEDY), TemporaryFile(dir=cache_root()) as file:
        _write(file, value_type, values)
        return _mapped(file, value_type)


def _write(file: IO[bytes], value_type: Any, values: Iterable[Any]) -> None:
    import pyarrow as pa  # late, because prediction works without it

    schema = pa.schema({"json": pa.large_binary()})
    adapter = TypeAdapter(value_type)
    encoded = (adapter.dump_json(value, exclude_unset=True) for value in values)
    with pa.ipc.new_file(file, schema) as writer:
        while batch := list(islice(encoded, _VALUES_AT_ONCE)):
            writer.write(pa.record_batch([batch], schema))
    file.flush()


def _mapped(file: IO[bytes], value_type: Any) -> LazySequence[Any]:
    import pyarrow as pa

    column = pa.ipc.open_file(pa.py_buffer(mmap(file.fileno(), 0, access=ACCESS_READ))).read_all()["json"]
    adapter = TypeAdapter(value_type)
    return LazySequence(column, lambda cell: adapter.validate_json(cell.as_py()))
