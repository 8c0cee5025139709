"""Prepares the next batch while the device works on the current one."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def prepared(work: Callable[[T], U], values: Iterable[T], *, ahead: bool) -> Iterator[tuple[T, U]]:
    """Yield each value with the result of `work` on it.

    With `ahead`, a thread already works on the next value. An error is still raised only when its value is reached.

    >>> list(prepared(len, ["a", "bc"], ahead=True))
    [('a', 1), ('bc', 2)]
    """
    if not ahead:
        yield from ((value, work(value)) for value in values)
        return
    with ThreadPoolExecutor(1) as thread:
        begun = ((value, thread.submit(copy_context().run, work, value)) for value in values)
        following = next(begun, None)
        while present := following:
            try:
                following = next(begun, None)
            finally:
                yield present[0], present[1].result()
