"""Japanese words, from fugashi with the IPA dictionary."""

import textwrap
from collections.abc import Iterator
from functools import cache
from typing import Any

import fugashi
import ipadic

# MeCab's path cost overflows on very long input, which crashes the process.
_PIECE_LENGTH = 10_000


def surfaces(text: str) -> list[str]:
    return [token.surface for token in tokens(text)]


def tokens(text: str) -> Iterator[Any]:
    """A token is valid only until the next piece is tagged, so read it before asking for more."""
    text = " ".join(text.replace("\0", " ").split())  # MeCab stops reading at a NUL
    for piece in textwrap.wrap(text, _PIECE_LENGTH, break_on_hyphens=False):
        yield from tagger()(piece)


@cache
def tagger(options: str = "") -> Any:
    return fugashi.GenericTagger(f"{ipadic.MECAB_ARGS} {options}")
