"""Stores the finished blocks of a job beside its output, so that a killed job can resume."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import numpy as np

from gen.errors import writing
from gen.models.cores import usable_cores
from gen.utils.console import progress, say_once

Work = Callable[[np.ndarray], np.ndarray]

FORMAT_VERSION = 2  # a block of another version is computed again


class Journal:
    """Stores the result of each block of work, under a digest of the job, the step and the block's input.

    Blocks hold only numbers, and no text. With no folder, nothing is stored.
    """

    def __init__(self, folder: Path | None, job: str) -> None:
        self._folder = folder
        self._job = f"{FORMAT_VERSION}/{job}"
        self._calls = 0

    def in_blocks(
        self, description: str | None, items: np.ndarray, work: Work, size: int, threads: int = 1
    ) -> np.ndarray:
        """Do some work on each block of an array, or read its stored result, and return the results joined.

        Args:
            description: The label of the progress bar, or None for no bar.
            items: Entries or pairs.
            work: Gives the result of a block.
            size: The number of items in a block.
            threads: How many blocks are worked on at once.
        """
        self._calls += 1
        first, *others = (items[start : start + size] for start in range(0, max(len(items), 1), size))
        with progress(description, len(items), "pair" if items.ndim > 1 else "row") as bar:
            done = [self._block(first, work)]  # alone, because it builds what all blocks share
            bar.update(len(first))
            pool = ThreadPoolExecutor(threads)
            try:
                results = (pool.map if threads > 1 else map)(lambda block: self._block(block, work), others)
                for block, result in zip(others, results, strict=True):
                    done.append(result)
                    bar.update(len(block))
            finally:
                pool.shutdown(cancel_futures=True)
        return np.concatenate(done)

    def in_threads(self, description: str | None, items: np.ndarray, work: Work, size: int) -> np.ndarray:
        """Do as `in_blocks` does, on all usable cores. The result does not depend on their number."""
        return self.in_blocks(description, items, work, size, usable_cores())

    def _block(self, items: np.ndarray, work: Work) -> np.ndarray:
        if not self._folder:
            return work(items)
        path = self._folder / f"{sha256(f'{self._job}/{self._calls}'.encode() + items.tobytes()).hexdigest()}.npy"
        try:
            done: np.ndarray = np.load(path)
            say_once(f"Going on from the work in {self._folder}.")
        except (OSError, ValueError, EOFError):  # it is missing, or was truncated by the kill
            done = work(items)
            with writing(self._folder, "Free some space, and run the same command again to go on."):
                self._folder.mkdir(exist_ok=True)
                np.save(path, done)
        return done


def remove_journal(folder: Path) -> None:
    """Delete a journal's blocks, and then its folder unless it holds other files."""
    with suppress(OSError):
        for block in folder.glob("?" * 64 + ".npy"):
            block.unlink()
        folder.rmdir()
