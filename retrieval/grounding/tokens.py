"""Looks up the Japanese words at one position of a text."""

import re
from typing import NamedTuple

from retrieval import japanese

_CONTEXT = 8  # characters on each side of the span that MeCab is given
_LETTERS_BEFORE = re.compile(r"\w*\Z")
_LETTERS_AFTER = re.compile(r"\w*")


class JapaneseToken(NamedTuple):
    """A word of the IPA dictionary, with its span in the text."""

    surface: str
    start: int
    end: int
    tags: tuple[str, ...]
    is_unknown: bool


def tokens_at(text: str, start: int, end: int) -> list[JapaneseToken]:
    """Return the Japanese words that overlap a span. Only the letters next to the span are tokenized.

    >>> [token.surface for token in tokens_at("東京都で大雨", 1, 3)]
    ['東京', '都']
    """
    before = _LETTERS_BEFORE.search(text, max(start - _CONTEXT, 0), start)
    after = _LETTERS_AFTER.match(text, end, end + _CONTEXT)
    position = before.start() if before else start
    found = []
    for token in japanese.tokens(text[position : after.end() if after else end]):
        token_start = max(text.find(token.surface, position), position)
        position = token_start + len(token.surface)
        if token_start < end and position > start:
            found.append(JapaneseToken(token.surface, token_start, position, tuple(token.feature), token.is_unk))
    return found
