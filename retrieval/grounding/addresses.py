"""Finds email addresses, URLs and handles. Each is one word, however many words it is made of."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import regex

from retrieval.words import MARK, SPACED

_NARROW = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}  # one character for one
_LETTER = rf"[{SPACED}{MARK}_]"
_HOST = r"[a-z0-9-]++(?:\.[a-z0-9-]++)++"
_PATH = rf"[{_LETTER}./?#=&%+~:@-]*[{_LETTER}/=]"
_ADDRESS = (
    rf"(?<!{_LETTER})(?:"
    rf"(?:https?://|ftp://|www\.){_PATH}"
    rf"|(?<!{_LETTER}[.+'-])(?:"
    rf"{_LETTER}++(?:[.+'-]{_LETTER}++)*+@{_HOST}"
    rf"|{_HOST}(?<=\.(?:com|net|org|edu|gov|io|me|ly|jp|uk|de|fr))/{_PATH})"
    rf"|@(?=\d*+[a-z_]){_LETTER}++(?:[.-]{_LETTER}++)*+)"
)
_SIGN = re.compile(r"[@/]|www\.", re.IGNORECASE)
_OPTIONAL_PARTS = re.compile(r"^(?:\w+://)?(?:www\.)?@?|/$")
_CONTINUES_BEFORE = re.compile(r"[a-z0-9_][.+-]?\Z")
_CONTINUES_AFTER = re.compile(r"[.+@-]?[a-z0-9_]")
_LONG_NUMBER = re.compile(r"\d{5}")


@cache
def _address_pattern() -> Any:
    """Compile the pattern on first use, since that would slow the start of every command."""
    return regex.compile(_ADDRESS, regex.V1 | regex.IGNORECASE)


def find_addresses(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each email address, URL and handle.

    >>> text = "Ask bob.king@example.com (@taro_y) or see https://example.com/a?b=1."
    >>> [text[start:end] for start, end in find_addresses(text)]
    ['bob.king@example.com', '@taro_y', 'https://example.com/a?b=1']
    """
    text = text if text.isascii() else text.translate(_NARROW)
    if _SIGN.search(text):
        yield from (match.span() for match in _address_pattern().finditer(text))


def has_address(text: str, address: str) -> bool:
    """Tell whether a lower-case text has an address, and not only a longer one. `https://` and `@` may be missing.

    >>> [has_address("i am bob.king@example.com", address) for address in ("bob.king@example.com", "king@example.com")]
    [True, False]
    """
    core = _OPTIONAL_PARTS.sub("", address)
    for match in re.finditer(rf"(?:www\.)?{re.escape(core)}", text):
        starts_earlier = _CONTINUES_BEFORE.search(text, max(match.start() - 2, 0), match.start())
        if not starts_earlier and not _CONTINUES_AFTER.match(text, match.end()):
            return True
    return False


def looks_personal(address: str) -> bool:
    """Tell whether an address is a mailbox, a handle, or a link with a long number such as that of an order."""
    return "@" in address or bool(_LONG_NUMBER.search(address))
