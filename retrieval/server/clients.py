"""The two official clients, made to look alike."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

PARALLEL_REQUESTS = 4
_TIMEOUT = 120  # seconds, for one request


@dataclass(frozen=True)
class Access:
    backend: str  # elasticsearch or opensearch
    url: str
    api_key: str = field(default="", repr=False)
    username: str = ""
    password: str = field(default="", repr=False)
    ca_file: Path | None = None


class Client(NamedTuple):
    api: Any  # both take the same calls, given `body=`
    errors: tuple[type[Exception], ...]
    tls_error: type[Exception]


def open_client(access: Access) -> Client:
    """A client without retries of its own, which would neither wait nor see the items that failed."""
    settings: dict[str, Any] = {"max_retries": 0, **({"ca_certs": str(access.ca_file)} if access.ca_file else {})}
    login = (access.username, access.password) if access.password and not access.api_key else None
    if access.backend == "elasticsearch":
        from elasticsearch import ApiError, Elasticsearch, SSLError, TransportError

        api = Elasticsearch(
            access.url, api_key=access.api_key or None, basic_auth=login, request_timeout=_TIMEOUT, **settings
        )
        return Client(api, (ApiError, TransportError), SSLError)

    import opensearchpy

    settings |= {"http_auth": login, "timeout": _TIMEOUT, "pool_maxsize": PARALLEL_REQUESTS}
    headers = {"Authorization": f"ApiKey {access.api_key}"} if access.api_key else None
    errors = (opensearchpy.OpenSearchException,)
    return Client(opensearchpy.OpenSearch(access.url, headers=headers, **settings), errors, opensearchpy.SSLError)


def status_and_reason(error: Any) -> tuple[int | None, Any]:
    """The HTTP status and the reason of a failure. There is no status if the server did not answer."""
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        causes = getattr(error, "errors", None) or error.args or [error]
        return None, causes[-1]
    return status, (error.body if hasattr(error, "body") else error.info) or str(error)
