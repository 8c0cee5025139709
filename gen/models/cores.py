"""Decides how many threads the models get. Nothing here imports torch."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from gen.models.cgroups import cpu_quota

_THREAD_VARIABLES = ("MKL_NUM_THREADS", "OMP_NUM_THREADS")  # torch gives the first priority


def usable_cores() -> int:
    """Return the number of threads that a model should use on the CPU.

    Returns:
        The number that the user has set, with `OMP_NUM_THREADS`, `MKL_NUM_THREADS` or `torch.set_num_threads`.
        Otherwise, the physical cores that this process may run on, up to its container's CPU quota.

    >>> usable_cores() >= 1
    True
    """
    from_environment = _threads_in_environment()
    if torch := sys.modules.get("torch"):
        threads = int(torch.get_num_threads())
        # torch starts with one thread for each physical core, so a lower number has been set on purpose.
        if from_environment or threads < _physical_cores():
            return threads
    else:
        if from_environment:
            return from_environment
        threads = _physical_cores()
    return min(threads, cpu_quota() or threads)


@contextmanager
def torch_within_quota() -> Iterator[None]:
    """Run torch on `usable_cores()` threads, and then restore the caller's setting.

    Threads beyond a CPU quota use it up early in each period, and then all of them wait for the next.
    """
    import torch

    before = torch.get_num_threads()
    cores = usable_cores()
    if cores == before:
        yield
        return
    torch.set_num_threads(cores)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _threads_in_environment() -> int | None:
    for name in _THREAD_VARIABLES:
        outermost = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP takes a list, for nested regions
        if outermost.isdecimal() and int(outermost):
            return int(outermost)
    return None


@cache
def _physical_cores() -> int:
    import psutil

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(psutil.cpu_count(logical=False) or allowed, allowed))
