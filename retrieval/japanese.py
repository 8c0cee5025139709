"""Splits Japanese into words, using fugashi with the IPA dictionary."""

import textwrap
from collections.abc import Iterator
from threading import local
from typing import Any

# MeCab's path cost overflows on very long input, which crashes the process.
_PIECE_LENGTH = 10_000
_TAGGERS = local()


def surfaces(text: str) -> list[str]:
    """Return the words of a text as they are spelled. This is faster than reading them from `tokens`."""
    return [word for piece in _pieces(text) for word in tagger("-Owakati").parse(piece).split()]


def tokens(text: str) -> Iterator[Any]:
    """Yield the tokens of a text. Each is valid only until the next piece is tagged, so read it before the next."""
    for piece in _pieces(text):
        yield from tagger()(piece)


def _pieces(text: str) -> list[str]:
    text = " ".join(text.replace("\0", " ").split())  # MeCab stops reading at a NUL
    return [text] if len(text) <= _PIECE_LENGTH else textwrap.wrap(text, _PIECE_LENGTH, break_on_hyphens=False)


def tagger(options: str = "") -> Any:
    """Return this thread's tagger. Threads cannot share one, because its tokens point into its last result."""
    taggers = vars(_TAGGERS)
    if options not in taggers:
        import fugashi
        import ipadic

        taggers[options] = fugashi.GenericTagger(f"{ipadic.MECAB_ARGS} {options}")
    return taggers[options]
