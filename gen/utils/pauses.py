"""Reads ahead from a source that may block, such as a pipe."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Event, Thread
from typing import TypeVar

T = TypeVar("T")


def with_pauses(values: Iterable[T], seconds: float, ahead: int) -> Iterator[T | None]:
    """Yield the values, and yield None whenever the next one has not come within `seconds`.

    A thread reads up to `ahead` values in advance.
    """
    queue = Queue[tuple[T] | BaseException](ahead)
    is_closed = Event()

    def read() -> None:
        try:
            for value in values:
                queue.put((value,))
                if is_closed.is_set():
                    return
            queue.put(StopIteration())
        except BaseException as error:
            queue.put(error)

    Thread(target=read, daemon=True).start()
    try:
        read_next = queue.get()
        while isinstance(read_next, tuple):
            yield read_next[0]
            try:
                read_next = queue.get(timeout=seconds)
            except Empty:
                yield None
                read_next = queue.get()
        if not isinstance(read_next, StopIteration):
            raise read_next
    finally:
        is_closed.set()
        with suppress(Empty):
            queue.get_nowait()  # the reader may be waiting for room
