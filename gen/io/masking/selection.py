"""Chooses which of the found spans are masked. They include unlikely ones, and many of them overlap."""

from collections.abc import Iterable

import regex

from gen.io.annotations.spans import Entity
from templates.text.words import primary_language, split_words

CONFIDENT = 0.5  # from this score a span is always masked
_LIKELY = 0.3  # from this score it is masked unless it would make a mask too long
# The most words to which a span that is not confident may lengthen a mask.
_LONGEST_NAME = 8
_LONGEST_PHRASE = 4
_LONGEST_MASK = 400  # characters. It only limits the search for a mask's edges

_ORDINARY_WORD = regex.compile(r"\b\p{Ll}|\p{Hiragana}")
_CAPITALISED = regex.compile(r"\p{Lu}\p{M}*\p{Ll}")
_SENTENCE_BREAK = regex.compile(r"\w{3}[.!?][\"”’)]?\s|[。！？]|\n\s*\n|\r\s*\r|\u2029")  # not in `J. Lee`


def spans_to_mask(text: str, found: Iterable[Entity], language: str) -> list[Entity]:
    """Return the spans to mask, best first.

    A weak span may add a few words to a better one, because the model may have missed an end of the name. It does not
    join sentences, and a chain of weak spans does not grow into one mask.

    Example:
        >>> text = "Ann Lee Jr left early that day"
        >>> found = [(0, 7, 0.9), (4, 10, 0.2), (8, 21, 0.15), (16, 30, 0.12)]
        >>> spans = [{"start": start, "end": end, "score": score} for start, end, score in found]
        >>> [text[span["start"] : span["end"]] for span in spans_to_mask(text, spans, "en")]
        ['Ann Lee', 'Lee Jr']
    """
    masked = bytearray(len(text))
    in_better_span = bytearray(len(text))
    kept = []
    for span in sorted(found, key=lambda span: -span["score"]):
        start = span["start"]
        end = span["end"]
        is_plausible = span["score"] >= _LIKELY or looks_like_a_name(text[start:end], language)
        if span["score"] >= CONFIDENT:
            is_kept = True
        elif all(masked[start:end]):  # it hides nothing more here, but its text is looked for elsewhere
            is_kept = is_plausible
        elif any(masked[start:end]):
            is_kept = _may_be_one_mask(_with_masked_neighbours(text, masked, start, end), language)
        else:
            is_kept = is_plausible or not any(in_better_span[start:end])
        in_better_span[start:end] = b"\1" * (end - start)
        if is_kept:
            masked[start:end] = b"\1" * (end - start)
            kept.append(span)
    return kept


def looks_like_a_name(text: str, language: str) -> bool:
    """Return whether all words of a text are capitalised or, in Japanese, have no hiragana.

    >>> [looks_like_a_name(text, "ja") for text in ("Ann Lee", "Lee called", "佐藤花子", "佐藤です")]
    [True, False, True, False]
    """
    return not has_ordinary_word(text) and (primary_language(language) == "ja" or bool(_CAPITALISED.search(text)))


def has_ordinary_word(text: str) -> bool:
    """Return whether a text has a word that starts in lower case, or has hiragana."""
    return bool(_ORDINARY_WORD.search(text))


def _with_masked_neighbours(text: str, masked: bytearray, start: int, end: int) -> str:
    """Return the text of a span together with the masks that it touches."""
    earliest = max(start - _LONGEST_MASK, 0)
    after = masked.find(0, end, end + _LONGEST_MASK)
    return text[max(masked.rfind(0, earliest, start) + 1, earliest) : end + _LONGEST_MASK if after < 0 else after]


def _may_be_one_mask(text: str, language: str) -> bool:
    limit = _LONGEST_NAME if looks_like_a_name(text, language) else _LONGEST_PHRASE
    words = sum(text[word.start].isalnum() for word in split_words(text, language))
    return words <= limit and not _SENTENCE_BREAK.search(text)
