"""The processes that torchrun or `accelerate launch` starts. The leader alone reads, retrieves and writes."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from gen.console import log
from gen.errors import GenError

T = TypeVar("T")
U = TypeVar("U")

_PATIENCE = timedelta(days=7)  # the others wait while the leader retrieves


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def number() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def is_leader() -> bool:
    return number() == 0


def join(device_setting: str) -> None:
    if count() > 1:
        from accelerate import PartialState

        from gen.hardware import pick_device

        on_cpu = pick_device(device_setting) != "cuda"
        PartialState(cpu=on_cpu, backend="gloo" if on_cpu else "nccl", timeout=_PATIENCE)
        if not is_leader():
            log.setLevel(logging.ERROR)


def by_leader(work: Callable[[], T]) -> T:
    """Every process gets its result, or its error."""
    if count() == 1:
        return work()
    from accelerate.utils import broadcast_object_list

    result: T | GenError = broadcast_object_list([_attempt(work) if is_leader() else None])[0]
    if isinstance(result, GenError):
        raise result
    return result


def from_leader(values: Callable[[], Iterable[T]]) -> Iterator[T]:
    """Every process gets each of them, as the leader comes to it."""
    own = iter(values() if is_leader() else ())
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
