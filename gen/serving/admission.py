"""Admission control: limits the number, size and time of requests, and answers each way that one can fail."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from gen.io.values import as_json
from gen.serving.metrics import ServerMetrics
from gen.serving.refusals import HttpError, RefusalLog
from gen.utils.console import log

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_HEADERS_BY_STATUS = {408: {"Connection": "close"}, 429: {"Retry-After": "1"}}
_BODY_SECONDS = 30
_CLIENT_CLOSED_REQUEST = 499  # the status under which nginx counts a client that has left

Handler = Callable[[bytes], Awaitable[Any]]


class Limits(NamedTuple):
    """The limits on requests. Together they bound the work that one request can cause.

    Attributes:
        body_bytes: The most bytes in a request's body.
        requests: The most requests that are accepted and not yet answered.
        rows: The most rows in a request.
        seconds: The time after which a request is refused and the work on it is stopped.
    """

    body_bytes: int
    requests: int
    rows: int
    seconds: float


class AdmissionControl:
    """Admits a limited number of requests of limited size, and turns their results and errors into responses."""

    def __init__(self, metrics: ServerMetrics, limits: Limits) -> None:
        self._metrics = metrics
        self._limits = limits
        self._open_requests = 0
        self._refusals = RefusalLog()
        metrics.open_requests.set_function(lambda: self._open_requests)

    async def respond(self, request: Request, handle: Handler) -> Response:
        """Return the JSON response of `handle` to the request's body. It is cancelled if the client disconnects."""
        with self._metrics.request_seconds.time():
            status, content = await self._status_and_content(request, handle)
        self._metrics.requests.labels(status).inc()
        # A message may quote half of a surrogate pair.
        body = as_json(content).encode(errors="backslashreplace")
        return Response(body, status, SECURITY_HEADERS | _HEADERS_BY_STATUS.get(status, {}), "application/json")

    async def _status_and_content(self, request: Request, handle: Handler) -> tuple[int, Any]:
        try:
            return 200, await self._admit(request, handle)
        except HttpError as error:
            self._refusals.add(error)
            return error.status, {"error": str(error)}
        except ClientDisconnect:
            return _CLIENT_CLOSED_REQUEST, {}
        except Exception as error:
            # The error's message is left out, because it may quote the request or a training row.
            frames = "".join(traceback.format_tb(error.__traceback__))
            log.error(f"A request failed with {type(error).__name__}:\n{frames}")
            return 500, {"error": "the prediction failed. The server's log says where."}

    async def _admit(self, request: Request, handle: Handler) -> Any:
        if self._open_requests >= self._limits.requests:
            raise HttpError(
                429, f"the server has {self._open_requests:,} requests to answer already. Try again in a moment."
            )
        self._open_requests += 1
        try:
            body = await self._read_body(request)
            return await _while_wanted(request, handle(body), self._limits.seconds)
        finally:
            self._open_requests -= 1

    async def _read_body(self, request: Request) -> bytes:
        limit = self._limits.body_bytes
        if int(request.headers.get("content-length", 0)) > limit:
            raise _too_large(limit)
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limit:
                        raise _too_large(limit)
        except TimeoutError as error:
            raise HttpError(408, f"the body did not arrive within {_BODY_SECONDS} seconds. Send it again.") from error
        return bytes(body)


def _too_large(limit: int) -> HttpError:
    return HttpError(413, f"a request may have {limit:,} bytes. Send fewer rows at a time, or raise --max-bytes.")


async def _while_wanted(request: Request, work: Awaitable[Any], seconds: float) -> Any:
    """Return the result of `work`. Cancel it and raise an error if the client leaves or the time is over."""
    deadline = asyncio.timeout(seconds)
    has_left = False

    async def stop_on_disconnection() -> None:
        nonlocal has_left
        await request.receive()  # once the body has been read, only a disconnection can follow
        has_left = True
        if not deadline.expired():
            deadline.reschedule(0)

    watcher = asyncio.create_task(stop_on_disconnection())
    try:
        async with deadline:
            return await work
    except TimeoutError as error:
        if has_left:
            raise ClientDisconnect from error
        if not deadline.expired():
            raise
        remedy = "Send less text at a time, or raise --max-seconds."
        raise HttpError(504, f"the request was stopped after {seconds:g} seconds. {remedy}") from error
    finally:
        watcher.cancel()
