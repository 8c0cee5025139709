"""Splits a text into words and sentences, as offsets into it. An entity starts and ends where a word does."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from threading import local
from typing import NamedTuple

import regex

_UNSPACED = r"[[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{Nl}]]"
_SPACED = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_MARK = r"[\p{M}\u200c\u200d]"
_ENDING = r"(?<=\p{L})['’](?:s|t|d|m|re|ve|ll)\b"  # one token to most tokenizers, and never half of an entity
# Words are limited in length, so that any of them fits a window.
_WORD = regex.compile(
    rf"(?P<run>{_UNSPACED}[{_UNSPACED}{_MARK}]{{0,999}})|{_SPACED}[{_SPACED}{_MARK}]{{0,31}}|{_ENDING}"
    rf"|[^\s\p{{Cc}}\p{{Cf}}]{_MARK}{{0,8}}",
    regex.V1,
)
# The same for ASCII, at three times the speed.
_ASCII_WORD = re.compile(r"[A-Za-z0-9]{1,32}|(?<=[A-Za-z])'(?:s|t|d|m|re|ve|ll)\b|[!-~]")
_INSIDE = regex.compile(rf"(?<={_SPACED}{_MARK}{{0,8}})(?={_SPACED})|(?={_MARK})", regex.V1)
_THREAD = local()
_LETTER = regex.compile(rf".{_MARK}{{0,8}}")
# A missed end costs little and a false one may cut an entity, so "St. Louis" and "Yahoo! Japan" must not count.
_SENTENCE_END = regex.compile(
    r"[。！？।॥]++(?![」』）)”\"])|(?<=\b\p{Ll}{4,}|\d{4})[.!?][\"”’)]?(?=\s+[\"“‘(]?\p{Lu})|\n[^\S\n]*\n|\u2029"
)


class Word(NamedTuple):
    start: int
    end: int


def primary_language(language: str) -> str:
    return language.replace("_", "-").partition("-")[0].lower()


def split_words(text: str, language: str) -> list[Word]:
    """Return the words of a text. A punctuation mark is a word, as is each character of Chinese, Thai and the like.

    >>> text = "Café東京でU.S.'s"
    >>> [text[start:end] for start, end in split_words(text, "ja")]
    ['Café', '東京', 'で', 'U', '.', 'S', '.', "'", 's']
    """
    if text.isascii():
        return [Word._make(match.span()) for match in _ASCII_WORD.finditer(text)]
    split_run = _japanese_words if primary_language(language) == "ja" else _LETTER.findall
    words = []
    for match in _WORD.finditer(text):
        start = match.start()
        for piece in split_run(match[0]) if match["run"] else [match[0]]:
            words.append(Word(start, start + len(piece)))
            start += len(piece)
    return words


def cut_words(words: list[Word], edges: Collection[int]) -> list[Word]:
    """Return the words, each split at any of these offsets that is inside it."""
    if not edges:
        return words
    cuts = ([word.start, *(at for at in range(word.start + 1, word.end) if at in edges), word.end] for word in words)
    return [Word(*part) for of_word in cuts for part in pairwise(of_word)]


def is_inside_spaced_word(text: str, offset: int) -> bool:
    """Return whether an offset splits a word of a script that has spaces, or a character from its marks."""
    return bool(_INSIDE.match(text, offset))


def sentence_ends(text: str) -> list[int]:
    """Return the offsets at which a sentence clearly ends."""
    return [match.end() for match in _SENTENCE_END.finditer(text)]


def split_sentences(text: str, words: Sequence[Word], unbroken: Sequence[Word] = ()) -> Iterator[Sequence[Word]]:
    """Yield the words of each sentence. No sentence ends inside one of the `unbroken` stretches."""
    ends = sentence_ends(text)
    if not ends:
        return iter([words] if words else [])
    inside = {end for first, last in unbroken for end in ends[bisect_right(ends, first) : bisect_left(ends, last)]}
    ends = [end for end in ends if end not in inside]
    cuts = sorted({0, len(words), *(bisect_left(words, (end,)) for end in ends)})
    return (words[first:last] for first, last in pairwise(cuts))


def _japanese_words(run: str) -> list[str]:
    if not hasattr(_THREAD, "tagger"):  # a tagger's tokens point into its last result
        import fugashi
        import ipadic

        _THREAD.tagger = fugashi.GenericTagger(ipadic.MECAB_ARGS)
    return [token.surface for token in _THREAD.tagger(run)]
