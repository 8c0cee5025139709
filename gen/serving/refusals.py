"""Defines the server's refusals, and logs them without any text of the request."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from gen.errors import GenError
from gen.utils.console import counted, log

_REPEAT_SECONDS = 60
_ROW_LOCATION = re.compile(r"(?:rows|tasks)\[\d+\]")
_NUMBER = re.compile(r"\d[\d,]*")


class HttpError(Exception):
    """A refusal of a request.

    Args:
        status: The status of the response.
        message: What the client is told.
        logged: What the log says in place of the message. It is needed if the message may quote the request.
    """

    def __init__(self, status: int, message: str, logged: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.logged = logged or message


@contextmanager
def refusing(logged: str, status: int = 422) -> Iterator[None]:
    """Turn a `GenError` into a refusal. Its message may quote the request, so the log gets `logged` and the row."""
    try:
        yield
    except GenError as error:
        location = _ROW_LOCATION.match(str(error))
        raise HttpError(status, str(error), f"{location[0]}: {logged}" if location else logged) from error


class RefusalLog:
    """Logs why requests are refused, because some clients, such as Label Studio, do not show the response.

    Each reason is logged at most once a minute, so a client that keeps retrying cannot fill the log.
    """

    def __init__(self) -> None:
        self._last_logged: dict[str, float] = {}
        self._unlogged = Counter[str]()

    def add(self, refusal: HttpError) -> None:
        """Log a refusal, or count it if the same reason was logged a moment ago."""
        reason = _NUMBER.sub("", refusal.logged)
        if reason in self._last_logged and monotonic() - self._last_logged[reason] < _REPEAT_SECONDS:
            self._unlogged[reason] += 1
            return
        self._last_logged[reason] = monotonic()
        earlier = self._unlogged.pop(reason, 0)
        repeats = f" {counted(earlier, 'earlier one[ was|s were]')} not logged." if earlier else ""
        log.warning(f"Refused a request with status {refusal.status}: {refusal.logged}{repeats}")
