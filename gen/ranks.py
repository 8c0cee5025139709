"""The processes that torchrun or `accelerate launch` starts. The leader alone reads, retrieves and writes."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

from gen.console import log
from gen.errors import GenError

T = TypeVar("T")
U = TypeVar("U")

_PATIENCE = timedelta(days=7)  # the others wait while the leader retrieves
# Outside `joined`, a process is on its own: a user's script may share out the rows itself.
_count = ContextVar("count", default=1)


def launched() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def is_first() -> bool:
    """Of the processes that were launched, whether or not they have joined."""
    return launched() == 1 or os.environ["RANK"] == "0"


def count() -> int:
    return _count.get()


def number() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def is_leader() -> bool:
    return number() == 0


@contextmanager
def joined(device_setting: str) -> Iterator[None]:
    if launched() == count():
        yield
        return
    from accelerate import PartialState

    from gen.hardware import pick_device

    on_cpu = pick_device(device_setting) != "cuda"
    PartialState(cpu=on_cpu, backend="gloo" if on_cpu else "nccl", timeout=_PATIENCE)
    before, level = _count.set(launched()), log.level
    log.setLevel(level if is_leader() else logging.ERROR)
    try:
        yield
    finally:
        _count.reset(before)
        log.setLevel(level)


def from_leader(value: Any) -> Any:
    if count() == 1:
        return value
    from accelerate.utils import broadcast_object_list

    return broadcast_object_list([value])[0]


def leader_alone(work: Callable[[], T]) -> T | None:
    """The others wait, and get None or its error."""
    if count() == 1:
        return work()
    result = _attempt(work) if is_leader() else None
    if error := from_leader(result if isinstance(result, GenError) else None):
        raise error
    return None if isinstance(result, GenError) else result


def by_leader(work: Callable[[], T]) -> T:
    """Every process gets its result, or its error."""
    result: T = from_leader(leader_alone(work))
    return result


def each_from_leader(values: Iterable[T]) -> Iterator[T]:
    """Every process gets each of them, as the leader comes to it."""
    own = iter(values)
    while (value := by_leader(lambda: next(own, None))) is not None:
        yield value


def shared(work: Callable[[Sequence[T]], list[U]], values: Sequence[T]) -> list[U]:
    """Each process works on a share of the values, and gets the results of all, in order."""
    shares = gathered(lambda: work(values[number() :: count()]))
    return [shares[position % len(shares)][position // len(shares)] for position in range(len(values))]


def gathered(work: Callable[[], T]) -> list[T]:
    """What it gives in each process."""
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
