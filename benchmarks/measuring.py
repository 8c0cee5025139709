"""What the speed benchmarks share."""

import resource
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Line(NamedTuple):
    work: str
    against: str
    result: str


def print_table(lines: Iterable[Line]) -> None:
    print("| work | against | result |\n| --- | --- | --- |")
    for line in lines:
        print(f"| {' | '.join(line)} |", flush=True)


def timed(work: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def in_fresh_process(work: Callable[..., T], *arguments: Any) -> T:
    """No cache carries over, and the memory is the job's own. A spawned process would inherit our peak."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()
