"""Connects to the search server that a config names."""

from collections.abc import Iterator
from contextlib import contextmanager
from ssl import SSLError

from gen.config.schema import Retrieval
from gen.config.server import CREDENTIALS, URL, checked_url, from_environment
from gen.errors import GenError
from gen.utils.extras import require
from retrieval.server.clients import Access
from retrieval.server.connection import Connection, ServerError

_CLIENTS = {"elasticsearch": "elasticsearch", "opensearch": "opensearchpy"}


def connect(settings: Retrieval) -> Connection:
    """Check the address and the credentials, and return a connection. No request is sent yet."""
    backend = settings.backend
    url = address(settings)
    require(_CLIENTS[backend], f"retrieval.backend {backend}")
    if settings.ca_file and not (settings.ca_file.is_file() and url.startswith("https")):
        raise GenError(f"retrieval.ca_file {settings.ca_file} must be a file, and the address must start with https.")
    if settings.ca_fingerprint and (settings.ca_file or not url.startswith("https")):
        raise GenError("retrieval.ca_fingerprint needs an address that starts with https, and no retrieval.ca_file.")
    given = {name: from_environment(variable) for name, variable in CREDENTIALS.items()}
    if not given["api_key"] and bool(given["username"]) != bool(given["password"]):
        raise GenError(f"set both {CREDENTIALS['username']} and {CREDENTIALS['password']}, or neither.")
    # The HTTP library would refuse such a header too, and quote it.
    if not (given["api_key"].isascii() and given["api_key"].isprintable()):
        raise GenError(f"{CREDENTIALS['api_key']} holds a line break or is not ASCII. Give the encoded key alone.")
    access = Access(backend, url, ca_file=settings.ca_file, ca_fingerprint=settings.ca_fingerprint, **given)
    return Connection(access, settings.retry_seconds)


def address(settings: Retrieval) -> str:
    """Return the server's URL, from the config or else from the environment."""
    if not (url := settings.url or from_environment(URL)):
        raise GenError(
            f"retrieval.backend is {settings.backend}, but there is no address. Add retrieval.url=..., or set {URL}. "
            "The address in a run folder is not used while credentials are set."
        )
    try:
        return checked_url(url)
    except ValueError as error:
        raise GenError(f"{URL}: {error}.") from None


@contextmanager
def server_errors() -> Iterator[None]:
    """Turn a server's errors into messages for the user."""
    try:
        yield
    except ServerError as error:
        remedy = f" Check {', '.join(CREDENTIALS.values())}." if error.status in (401, 403) else ""
        raise GenError(f"retrieval: {error}{remedy}") from None
    except SSLError as error:
        raise GenError(f"retrieval.ca_file holds no certificate ({error.reason}). Give one in PEM format.") from None
