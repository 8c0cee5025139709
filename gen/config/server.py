"""Checks a search server's address, and reads its credentials, which come only from the environment."""

import os
import re
from urllib.parse import urlsplit

URL = "GEN_SEARCH_URL"
CREDENTIALS = {"api_key": "GEN_SEARCH_API_KEY", "username": "GEN_SEARCH_USERNAME", "password": "GEN_SEARCH_PASSWORD"}
WHERE_SECRETS_GO = f"set {CREDENTIALS['api_key']}, or {CREDENTIALS['username']} and {CREDENTIALS['password']}"


def from_environment(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def environment_names_a_server() -> bool:
    """Return whether the environment has a server's address or any of its credentials."""
    return any(map(from_environment, [URL, *CREDENTIALS.values()]))


def checked_url(url: str) -> str:
    """Return an address if it is complete and has no credentials. No error quotes it, as it may hold a password."""
    if any(sign in url for sign in "@?#"):
        raise ValueError(f"an address may not hold credentials or a query; {WHERE_SECRETS_GO}")
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port
    except ValueError:
        is_whole = False
    if not is_whole:
        raise ValueError("give a scheme, a host and a port, such as https://search.example.com:443")
    return url.rstrip("/")


def checked_fingerprint(fingerprint: str) -> str:
    """Return a SHA-256 fingerprint in hexadecimal, without the colons that openssl prints."""
    if not re.fullmatch("[0-9a-f]{64}", plain := fingerprint.strip().replace(":", "").lower()):
        raise ValueError("give the 64 hex digits that `openssl x509 -fingerprint -sha256 -in CERTIFICATE` prints")
    return plain
