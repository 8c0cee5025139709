"""Gives the official clients of Elasticsearch and OpenSearch one interface."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

PARALLEL_REQUESTS = 4
_VERSIONED = re.compile(r"vnd\.elasticsearch\+|;\s*compatible-with=\d+")


@dataclass(frozen=True)
class Access:
    """Holds a server's address and credentials. Its repr leaves out the secrets."""

    backend: str  # elasticsearch or opensearch
    url: str
    api_key: str = field(default="", repr=False)
    username: str = ""
    password: str = field(default="", repr=False)
    ca_file: Path | None = None
    ca_fingerprint: str | None = None  # the SHA-256 of a certificate, in hex


class Client(NamedTuple):
    """Holds an official client, and the exception types that it raises."""

    api: Any  # both take the same calls, given `body=`
    errors: tuple[type[Exception], ...]
    tls_error: type[Exception]
    timeout_error: type[Exception]


def open_client(access: Access, timeout: float) -> Client:
    """Create a client with its retries turned off. They would not wait, and would not notice failed items."""
    login = (access.username, access.password) if access.password and not access.api_key else None
    settings: dict[str, Any] = {"max_retries": 0, **_tls(access)}
    if access.backend == "elasticsearch":
        from elasticsearch import ApiError, ConnectionTimeout, Elasticsearch, SSLError, TransportError

        settings |= {"api_key": access.api_key or None, "basic_auth": login, "request_timeout": timeout}
        api = Elasticsearch(access.url, node_class=_unversioned_node(), **settings)
        return Client(api, (ApiError, TransportError), SSLError, ConnectionTimeout)

    import opensearchpy

    settings |= {"http_auth": login, "timeout": timeout, "pool_maxsize": PARALLEL_REQUESTS}
    headers = {"Authorization": f"ApiKey {access.api_key}"} if access.api_key else None
    other = opensearchpy.OpenSearch(access.url, headers=headers, **settings)
    return Client(other, (opensearchpy.OpenSearchException,), opensearchpy.SSLError, opensearchpy.ConnectionTimeout)


def _tls(access: Access) -> dict[str, Any]:
    """Return the client's settings for a private certificate."""
    if access.ca_fingerprint and access.backend == "elasticsearch":
        return {"ssl_assert_fingerprint": access.ca_fingerprint}
    if access.ca_fingerprint:
        unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # urllib3 compares the fingerprint in place of these
        unchecked.check_hostname = False
        unchecked.verify_mode = ssl.CERT_NONE
        return {"ssl_assert_fingerprint": access.ca_fingerprint, "ssl_context": unchecked}
    if not access.ca_file:
        return {}
    context = ssl.create_default_context(cafile=access.ca_file)
    # Python 3.13 turns this on, and the CA that Elasticsearch makes for itself lacks the key usage that it asks for.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return {"ssl_context": context}


def _unversioned_node() -> Any:
    """Return a transport class that sends plain JSON. Client 9 names its version, which a server 8 refuses."""
    from elastic_transport import HttpHeaders, Urllib3HttpNode

    class Node(Urllib3HttpNode):
        def perform_request(
            self, method: str, target: str, body: Any = None, headers: Any = None, *more: Any, **named: Any
        ) -> Any:
            plain = HttpHeaders(headers or {})
            plain.update(
                {name: _VERSIONED.sub("", plain[name]) for name in ("accept", "content-type") if name in plain}
            )
            return super().perform_request(method, target, body, plain, *more, **named)

    return Node


def status_and_reason(error: Any) -> tuple[int | None, Any]:
    """Return the HTTP status and the reason of a failure. The status is None if the server did not answer."""
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        causes = getattr(error, "errors", None) or error.args or [error]
        return None, causes[-1]
    return status, (error.body if hasattr(error, "body") else error.info) or str(error)
