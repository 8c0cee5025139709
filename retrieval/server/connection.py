"""Sends requests to a server, and retries them. Error messages never contain a credential."""

import logging
import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from retrieval.server.clients import Access, Client, open_client, status_and_reason

log = logging.getLogger("retrieval")

Json = dict[str, Any]
ResultT = TypeVar("ResultT")

_FIRST_PATIENCE = 3  # seconds. A server that has never answered is most likely not there.
_TEMPORARY_STATUSES = (408, 429)  # and every status from 500
_LONGEST_REASON = 400
_SHORTEST_TIMEOUT = 10  # seconds
_TOO_LARGE = 413
_UNSIGNED = re.compile(r"anonymous is not authorized|Missing Authentication Token|\.aoss\.amazonaws\.com")


class ServerError(Exception):
    """A request has failed. `status` is its HTTP status, if the server answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(ServerError):
    """A request has failed for a reason that may be temporary."""


class TimedOut(Unavailable):
    """A request got no answer within its timeout."""


class Connection:
    """Retries failed requests with growing waits, for up to `patience` seconds."""

    def __init__(self, access: Access, patience: float) -> None:
        self.backend = access.backend
        self.url = access.url
        self._client = cache(partial(open_client, access))
        self._patience = patience
        self._has_answered = False
        login = b64encode(f"{access.username}:{access.password}".encode()).decode() if access.password else ""
        self._secrets = list(filter(None, [login, access.api_key, access.password]))

    def call(self, request: Callable[[Any], ResultT]) -> ResultT:
        """Make a request, and return its result. `request` gets the client, and may raise a `failure` itself."""
        patience = self._patience if self._has_answered else min(self._patience, _FIRST_PATIENCE)
        timeouts = 0

        def attempt() -> ResultT:
            nonlocal timeouts
            try:
                # A short first timeout leaves time to retry. It then doubles, in case the server is only slow.
                return self._attempt(request, self._client(max(self._patience / 4, _SHORTEST_TIMEOUT) * 2**timeouts))
            except TimedOut:
                timeouts += 1
                raise

        def is_late(state: RetryCallState) -> bool:
            is_first_timeout = timeouts == 1 and state.outcome and isinstance(state.outcome.exception(), TimedOut)
            return (state.seconds_since_start or 0) >= patience and not (is_first_timeout and patience)

        retrying = Retrying(
            retry=retry_if_exception_type(Unavailable),
            stop=is_late,
            wait=wait_exponential(0.1, max=5),
            before_sleep=_warn_once,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except Unavailable as error:
            remedy = "Check the address and that the server is up, and run the command again."
            raise ServerError(f"{error} Gave up after {patience:g} seconds. {remedy}", error.status) from None

    def call_each(
        self, items: Sequence[Any], send: Callable[[Any, list[Any]], list[Json]], is_done: Callable[[Json], bool]
    ) -> list[Json]:
        """Make an msearch or bulk request, and return the answer for each item.

        Only the items that failed are sent again. A request that the server finds too large is halved.
        """
        done: dict[int, Json] = {}

        def send_the_rest(client: Any) -> None:
            rest = [index for index in range(len(items)) if index not in done]
            answers = dict(zip(rest, send(client, [items[index] for index in rest]), strict=True))
            done.update({index: answer for index, answer in answers.items() if is_done(answer)})
            if failed := [answer for index, answer in answers.items() if index not in done]:
                raise self.failure(failed[0].get("status"), failed[0].get("error", "part of the index did not answer"))

        try:
            self.call(send_the_rest)
        except ServerError as error:
            if error.status != _TOO_LARGE:
                raise
            if len(items) == 1:
                raise ServerError(f"{error} One row is too long for it. Raise its http.max_content_length.") from None
            halves = items[: len(items) // 2], items[len(items) // 2 :]
            return [answer for half in halves for answer in self.call_each(half, send, is_done)]
        return [done[index] for index in range(len(items))]

    def failure(self, status: int | None, reason: Any) -> ServerError:
        """Return the error for a failed request, with any credentials removed from its message."""
        text = _first_cause(reason)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        answered = f"answered {status}" if status else "cannot be reached"
        is_permanent = status is not None and 300 <= status < 500 and status not in _TEMPORARY_STATUSES
        message = f"The server at {self.url} {answered}: {text[:_LONGEST_REASON].rstrip('.')}."
        if status == 403 and _UNSIGNED.search(message):
            remedy = "Use a login of its fine-grained access control, or a proxy that signs, such as aws-sigv4-proxy."
            return ServerError(f"{message} It wants requests signed with AWS SigV4, which gen does not do. {remedy}")
        return (ServerError if is_permanent else Unavailable)(message, status)

    def _attempt(self, request: Callable[[Any], ResultT], client: Client) -> ResultT:
        try:
            result = request(client.api)
        except client.errors as error:
            failure = self.failure(*status_and_reason(error))
            self._has_answered |= failure.status is not None
            if isinstance(error, client.tls_error):
                failure = ServerError(
                    f"{failure} If it has a certificate of its own, name the CA's file or its fingerprint."
                )
            elif isinstance(error, client.timeout_error):
                failure = TimedOut(str(failure))
            elif failure.status == 200:  # the Elasticsearch client refuses other products
                failure = ServerError(f"{failure} If it is OpenSearch, use that back end.")
        else:
            self._has_answered = True
            return result
        raise failure  # outside the except block, so that no traceback shows the client's own error


def _first_cause(reason: Any) -> str:
    """Return the root cause of a server's nested error."""
    if not isinstance(reason, Mapping):
        return str(reason)
    if deeper := reason.get("error") or next(iter(reason.get("root_cause") or []), None):
        return _first_cause(deeper)
    return f"{reason['type']}: {reason.get('reason')}" if "type" in reason else str(reason)


def _warn_once(state: RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        log.warning(f"{state.outcome.exception()} Trying again.")
