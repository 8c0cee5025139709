"""Access control: checks the host, the origin and the token of each request."""

import binascii
from base64 import b64decode
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from gen.serving.refusals import HttpError, RefusalLog

TOKEN_VARIABLE = "GEN_SERVE_TOKEN"
_PUBLIC_PATHS = {"/", "/style.css", "/page.css", "/page.js", "/health"}  # these reveal nothing about the run


def is_loopback(host: str) -> bool:
    """Return whether a host name or address can only mean this machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class AccessControl:
    """Middleware that refuses requests from clients that may not use the server.

    Args:
        app: The application that answers all other requests.
        is_local: Whether the server listens on a loopback address. Requests must then be addressed to one.
        token: The secret that each request must bring. Without one, requests from other sites' pages are refused.
    """

    def __init__(self, app: ASGIApp, is_local: bool, token: str | None) -> None:
        self._app = app
        self._is_local = is_local
        self._token = token
        self._refusals = RefusalLog()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and (refusal := self._refusal(scope["path"], Headers(scope=scope))):
            self._refusals.add(refusal)
            challenge = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else None
            app = JSONResponse({"error": str(refusal)}, refusal.status, challenge)
        await app(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> HttpError | None:
        host = headers.get("host", "")
        # Any web page can have its own name resolve to this machine, or send a form here.
        if self._is_local and not _is_local_host(host):
            return HttpError(
                403,
                "this server answers only requests to localhost or 127.0.0.1. For other names, start it with --host "
                f"and {TOKEN_VARIABLE}.",
            )
        if not self._token and headers.get("origin", f"http://{host}").partition("://")[2] != host:
            return HttpError(403, "this server answers no other site's pages.")
        if not self._token or path in _PUBLIC_PATHS or compare_digest(_given_token(headers), self._token.encode()):
            return None
        return HttpError(
            401, f"send the server's {TOKEN_VARIABLE} as `Authorization: Bearer TOKEN`, or as the password of Basic."
        )


@lru_cache(16)
def _is_local_host(host: str) -> bool:
    """Return whether the value of a `Host` header names this machine."""
    return is_loopback(_host_name(host))


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _given_token(headers: Headers) -> bytes:
    """Return the bearer token, or the password of Basic authentication, which is all that Label Studio can send."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    given = value.encode("latin-1").strip()
    if scheme.lower() != "basic":
        return given if scheme.lower() == "bearer" else b""
    try:
        return b64decode(given).partition(b":")[2]
    except binascii.Error:
        return b""
