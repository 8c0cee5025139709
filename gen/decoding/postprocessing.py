"""Repairs spaces and brackets in generated text."""

import regex

from retrieval.words import UNSPACED

_WIDE = rf"[{UNSPACED}\n\u3001-\u303f\u30fb\uff01-\uff65]"
_SPACE_BY_WIDE = regex.compile(rf"(?<={_WIDE}) | (?={_WIDE})", regex.V1)
CLOSERS = dict(zip("「『（【〈《〔［([“", "」』）】〉》〕］)]”", strict=True))


def without_added_spaces(text: str) -> str:
    """Remove the spaces that WordPiece puts between the words of a script that has none.

    >>> without_added_spaces("東 京 で New York の 「 雨 」")
    '東京でNew Yorkの「雨」'
    """
    return str(_SPACE_BY_WIDE.sub("", text))


def with_closed_brackets(text: str) -> str:
    """Close open brackets, innermost first. Nothing is removed: a lone bracket may be meant, as in `1)` or `:(`.

    >>> with_closed_brackets("1)首相が「『新法」を表明（速報")
    '1)首相が「『新法』」を表明（速報）'
    """
    if CLOSERS.keys().isdisjoint(text):
        return text
    body = text.rstrip("".join(CLOSERS) + " ")
    closed = ""
    awaited = list[str]()
    for character in body:
        if _narrow(character) in map(_narrow, awaited):
            while _narrow(closer := awaited.pop()) != _narrow(character):
                closed += closer
        elif character in CLOSERS:
            awaited.append(CLOSERS[character])
        closed += character
    return closed + "".join(reversed(awaited)) + text[len(body) :]


def _narrow(bracket: str) -> str:
    return {"）": ")", "］": "]"}.get(bracket, bracket)
