"""Yield points: places in a long prediction where its caller may pause it or stop it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_HANDLER = ContextVar[Callable[[], object] | None]("yield_handler", default=None)


def yield_point() -> None:
    """Call the handler that `on_yield` has set for this thread, if there is one."""
    if handler := _HANDLER.get():
        handler()


@contextmanager
def on_yield(handler: Callable[[], object]) -> Iterator[None]:
    """Call `handler` at every yield point in the block.

    Args:
        handler: It may block, to let other work run, or raise an exception, to stop the prediction.

    >>> with on_yield(lambda: print("between two batches")):
    ...     yield_point()
    between two batches
    >>> yield_point()
    """
    token = _HANDLER.set(handler)
    try:
        yield
    finally:
        _HANDLER.reset(token)
