"""Measures and releases memory, and turns a failed allocation into an error for the user."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gen.errors import GenError
from gen.models.cgroups import memory_left

LOADING_REMEDY = "Free some memory, raise the container's limit if there is one, or use a smaller model."
# What MPS and CUDA say; torch's CPU allocator, on Unix and on Windows; the C library; MKL; and C++, likewise on both.
_FAILED_ALLOCATION = re.compile(
    "out of memory|can't allocate memory|not enough memory|Cannot allocate memory|failed to allocate memory"
    "|bad_alloc|bad allocation"
)
# From malloc.h:
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
# Any setting stops glibc from raising its thresholds by itself, so these are the highest that it would reach.
_USUAL_MALLOC = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 64 << 20}
_owns_process = ContextVar("owns_process", default=False)


def free_memory(device: str) -> int:
    """Return the bytes that can still be allocated on a device, within a container's limit. MPS uses the CPU's."""
    if device == "cuda":
        import torch

        return int(torch.cuda.mem_get_info()[0])
    import psutil

    available = int(psutil.virtual_memory().available)
    within_limit = memory_left()
    return available if within_limit is None else min(available, within_limit)


def resident_memory() -> int:
    """Return the resident memory of this process, in bytes."""
    import psutil

    return int(psutil.Process().memory_info().rss)


@contextmanager
def owning_the_process() -> Iterator[None]:
    """Allow `reusing_freed_memory` to change glibc's allocator. Only the command line may: it affects the process."""
    token = _owns_process.set(True)
    try:
        yield
    finally:
        _owns_process.reset(token)


@contextmanager
def reusing_freed_memory(device: str) -> Iterator[None]:
    """Keep freed tensors' memory between steps, which saves about a tenth of a step in page faults."""
    is_tuned = any(name in os.environ for name in ("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"))
    if not _owns_process.get() or device != "cpu" or is_tuned or platform.libc_ver()[0] != "glibc":
        yield
        return
    _mallopt({_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: -1})
    try:
        yield
    finally:
        _mallopt(_USUAL_MALLOC)
        release_freed_memory()


def _mallopt(settings: dict[int, int]) -> None:
    for parameter, value in settings.items():
        ctypes.CDLL(None).mallopt(parameter, value)


def release_freed_memory() -> None:
    """Return freed memory to the system.

    glibc keeps freed memory that lies below a block in use, and tensors of varying sizes seldom fit those holes.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(0))


def is_out_of_memory(error: Exception) -> bool:
    """Return whether an error means that an allocation failed, on any device and in any engine."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":  # torch may not be imported
        return True
    return isinstance(error, RuntimeError | OSError) and bool(_FAILED_ALLOCATION.search(str(error)))


def last_resort(device: str) -> str:
    """Return what a user can do when even the smallest job does not fit in the memory of `device`."""
    return "give the process more memory" if device == "cpu" else "set device=cpu"


@contextmanager
def within_memory(remedy: str) -> Iterator[None]:
    """Turn a failed allocation into an error for the user, which ends with `remedy`."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise GenError(f"the device ran out of memory. {remedy}") from error
