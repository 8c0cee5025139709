"""Keeps sparse matrices in memory-mapped files, so that they may exceed the memory."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from scipy.sparse import csr_array

ROWS_AT_ONCE = 16_384
_MOST_VALUES = 2**31 - 1  # with more, SciPy would copy the indices into wider ones
_PARTS = ("data", "indices", "indptr")


def in_blocks(matrix: csr_array) -> Iterator[tuple[int, csr_array]]:
    """Yield blocks of a matrix's rows, each with the index of its first row."""
    return ((start, matrix[start : start + ROWS_AT_ONCE]) for start in range(0, matrix.shape[0], ROWS_AT_ONCE))


def stacked(blocks: Iterable[csr_array], columns: Callable[[], int], dtype: Any, folder: Path | None) -> csr_array:
    """Stack blocks of rows into one matrix in temporary files. `columns` is called after all blocks are read."""
    sizes = [np.zeros(1, np.int64)]
    with TemporaryFile(dir=folder) as data, TemporaryFile(dir=folder) as indices:
        for block in blocks:
            data.write(block.data.astype(dtype).tobytes())
            indices.write(block.indices.astype(np.int32).tobytes())
            sizes.append(np.diff(block.indptr))
        if (ends := np.cumsum(np.concatenate(sizes)))[-1] > _MOST_VALUES:
            raise ValueError(f"the texts have over {_MOST_VALUES:,} terms together. Use a search server.")
        parts = (_mapped(data, dtype, ends[-1]), _mapped(indices, np.int32, ends[-1]), ends.astype(np.int32))
    return csr_array(parts, shape=(len(ends) - 1, columns()))


def transposed(matrix: csr_array, sizes: np.ndarray, folder: Path | None) -> csr_array:
    """Return the transpose of a matrix in temporary files. `sizes` has the number of values in each column."""
    ends = np.append(0, np.cumsum(sizes)).astype(np.int32)
    with TemporaryFile(dir=folder) as data_file, TemporaryFile(dir=folder) as index_file:
        data = _mapped(data_file, matrix.dtype, ends[-1])
        indices = _mapped(index_file, np.int32, ends[-1])
        filled = ends[:-1].copy()
    for start, block in in_blocks(matrix):
        by_column = block.tocsc()
        positions = np.arange(by_column.nnz) + np.repeat(filled - by_column.indptr[:-1], np.diff(by_column.indptr))
        data[positions] = by_column.data
        indices[positions] = by_column.indices + start
        filled += np.diff(by_column.indptr)
    return csr_array((data, indices, ends), shape=matrix.shape[::-1])


def save_matrix(matrix: csr_array, folder: Path, name: str) -> None:
    """Write a matrix as three NumPy files."""
    for part in _PARTS:
        # The destination may be the file that is mapped, so it is replaced and not overwritten.
        np.save(partial := folder / "partial.npy", getattr(matrix, part))
        partial.replace(folder / f"{name}.{part}.npy")


def load_matrix(folder: Path, name: str, shape: tuple[int, int], maps: bool) -> csr_array:
    """Open a matrix that `save_matrix` wrote. With `maps`, its files are memory-mapped."""
    parts = tuple(np.load(folder / f"{name}.{part}.npy", mmap_mode="r" if maps else None) for part in _PARTS)
    return csr_array(parts, shape=shape)


def _mapped(file: Any, dtype: Any, size: int) -> np.ndarray:
    file.flush()
    return np.memmap(file, dtype, "r+", shape=int(size)) if size else np.empty(0, dtype)
