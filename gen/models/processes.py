"""Coordinates the processes that torchrun or `accelerate launch` starts.

Only the main process reads, retrieves and writes.
"""

import atexit
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

from gen.errors import GenError
from gen.utils.console import log

T = TypeVar("T")
U = TypeVar("U")

_TIMEOUT = timedelta(days=7)  # the others wait while the main one retrieves
# Outside `joined`, a process is on its own: a user's script may share out the rows itself.
_count = ContextVar("count", default=1)


def launched() -> int:
    """Return the number of processes that the launcher has started, or 1 if there is no launcher."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_first() -> bool:
    """Return whether this is the first of the launched processes, also outside `joined`."""
    return launched() == 1 or os.environ["RANK"] == "0"


def count() -> int:
    """Return the number of processes that work together. It is 1 outside `joined`."""
    return _count.get()


def number() -> int:
    """Return the rank of this process. It is 0 outside `joined`."""
    return int(os.environ["RANK"]) if count() > 1 else 0


def is_main() -> bool:
    return number() == 0


@contextmanager
def joined(device_setting: str) -> Iterator[None]:
    """Let the launched processes work together in the block. All but the main one log only errors."""
    if launched() == count():
        yield
        return
    from accelerate import PartialState

    from gen.models.devices import pick_device

    on_cpu = pick_device(device_setting) != "cuda"
    PartialState(cpu=on_cpu, backend="gloo" if on_cpu else "nccl", timeout=_TIMEOUT)
    atexit.unregister(_let_threads_finish)
    atexit.register(_let_threads_finish)
    before = _count.set(launched())
    level = log.level
    log.setLevel(level if is_main() else logging.ERROR)
    try:
        yield
    finally:
        _count.reset(before)
        log.setLevel(level)


def _let_threads_finish() -> None:
    """Wait a moment at exit, so that gloo's threads can free their last tensors.

    They need the GIL for that, and they abort the process if Python is already shutting down.

    `destroy_process_group` joins them only where nothing else holds the group.
    """
    time.sleep(0.2)


def broadcast(value: Any) -> Any:
    """Return the main process's value in every process."""
    if count() == 1:
        return value
    from accelerate.utils import broadcast_object_list

    return broadcast_object_list([value])[0]


def only_on_main(work: Callable[[], T]) -> T | None:
    """Do some work in the main process. The others wait, and get None or its error."""
    if count() == 1:
        return work()
    result = _attempt(work) if is_main() else None
    if error := broadcast(result if isinstance(result, GenError) else None):
        raise error
    return None if isinstance(result, GenError) else result


def run_on_main(work: Callable[[], T]) -> T:
    """Do some work in the main process, and give every process its result or its error."""
    result: T = broadcast(only_on_main(work))
    return result


def broadcast_each(values: Iterable[T]) -> Iterator[T]:
    """Yield the main process's values in every process, one at a time. No value may be None."""
    own = iter(values)
    while (value := run_on_main(lambda: next(own, None))) is not None:
        yield value


def shared(work: Callable[[Sequence[T]], list[U]], values: Sequence[T]) -> list[U]:
    """Divide the values among the processes, and return all results in every process, in order."""
    parts = gathered(lambda: work(values[number() :: count()]))
    return [parts[position % len(parts)][position // len(parts)] for position in range(len(values))]


def gathered(work: Callable[[], T]) -> list[T]:
    """Do some work in every process, and return all their results. A `GenError` in one is raised in all."""
    if count() == 1:
        return [work()]
    from accelerate.utils import gather_object

    results: list[Any] = gather_object([_attempt(work)])
    if error := next((result for result in results if isinstance(result, GenError)), None):
        raise error
    return results


def _attempt(work: Callable[[], T]) -> T | GenError:
    try:
        return work()
    except GenError as error:
        return error
