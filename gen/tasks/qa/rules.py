"""The clean-up rules. All but the last take a slice and give the offsets of the part to keep."""

import unicodedata

import regex

from gen.tidying import CLOSERS
from templates.words import split_words

_PUNCTUATION = r"\s,;:!?…、。，．；：！？।॥–—"
# The signs of -5 and .5 are part of the number.
_LEADING = regex.compile(rf"(?:[{_PUNCTUATION}]|[-.](?!\d))*")
_TRAILING = regex.compile(rf"(?r)[-.{_PUNCTUATION}]*\Z")


def without_edge_punctuation(text: str) -> tuple[int, int]:
    """
    >>> without_edge_punctuation(", Delhi.")
    (2, 7)
    """
    return _LEADING.match(text).end(), _TRAILING.search(text).start()


def without_unclosed_bracket(text: str) -> tuple[int, int]:
    """A bracket without its partner goes with all that it would enclose. At the very edge, it goes alone.

    >>> without_unclosed_bracket("1945 (approx"), without_unclosed_bracket("(1945")
    ((0, 5), (1, 5))
    """
    start, end, openers = 0, len(text), list[int]()
    for place, character in enumerate(text):
        if character in CLOSERS:
            openers.append(place)
        elif openers and character == CLOSERS[text[openers[-1]]]:
            openers.pop()
        elif character in CLOSERS.values():
            if _has_letters(text[place:]):
                start = place + 1
            else:
                end = min(end, place)
    for place in openers:
        if _has_letters(text[start:place]):
            return start, min(end, place)
        start = max(start, place + 1)
    return start, end


def shortened(text: str, characters: int, language: str) -> tuple[int, int]:
    """After the last word that fits."""
    ends = [word.end for word in split_words(text, language) if word.end <= characters]
    return 0, len(text) if len(text) <= characters else max(ends, default=characters)


def with_ascii_digits(text: str) -> str:
    """Only an answer that is all digits.

    >>> with_ascii_digits("१९४५"), with_ascii_digits("१९४५ में")
    ('1945', '१९४५ में')
    """
    return "".join(str(unicodedata.decimal(digit)) for digit in text) if text.isdecimal() else text


def _has_letters(text: str) -> bool:
    return any(map(str.isalnum, text))
