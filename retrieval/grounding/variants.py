"""Decides which spellings are forms of one word. Sharing a beginning is not enough: `Micron` is not `Microsoft`."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex
import Stemmer

from retrieval.grounding.tokens import tokens_at

# Names take no case endings in these languages, and a stemmer would confuse Mario with Maria.
UNINFLECTED_NAMES = ("ca", "en", "es", "fr", "it", "nl", "pt")

_SHORTEST_SINGULAR = 3
_CAPITALISED_RUN = regex.compile(r"\b\p{Lu}\p{L}++(?: (?:(?:of|and|for|the|&) )*\p{Lu}\p{L}++)++")
_KATAKANA = regex.compile(r"[\p{Katakana}ー]+")
_KANJI_WORD = regex.compile(r"\p{Han}+")
_LONGEST_ABBREVIATION = 4
_SKIPPED_KANJI = r"\w{0,3}?"
_LATIN_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")


def plural_forms(word: str) -> Iterator[str]:
    """Yield the regular plurals of a word, and the singulars that it may be the plural of.

    >>> sorted(plural_forms("boxes"))
    ['box', 'boxe', 'boxeses', 'boxess']
    """
    if len(word) < _SHORTEST_SINGULAR:
        return
    yield f"{word}s"
    if word.endswith(("s", "x", "ch", "sh")):
        yield f"{word}es"
    if word.endswith("y"):
        yield f"{word[:-1]}ies"
    if word.endswith("s") and len(word) > _SHORTEST_SINGULAR:
        yield word[:-1]
    if word.endswith(("ses", "xes", "ches", "shes")):
        yield word[:-2]
    if word.endswith("ies"):
        yield f"{word[:-3]}y"


@lru_cache(maxsize=2**16)
def stem(word: str, language: str) -> str:
    """Return the Snowball stem of a word, or the word itself if Snowball lacks the language."""
    try:
        # A stemmer is cheap to make, and threads must not share one.
        return str(Stemmer.Stemmer(language, 0).stemWord(word))
    except (KeyError, UnicodeError):
        return word


def without_accents(word: str) -> str:
    """Return a lower-case word without the accents of its Latin letters."""
    return word if word.isascii() else _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", word))


def acronyms(text: str) -> Iterator[tuple[range, str]]:
    """Yield the span and the initials of each run of capitalised words, with and without its linking words.

    >>> [initials for _, initials in acronyms("the Bank of Japan")]
    ['bj', 'boj']
    """
    for run in _CAPITALISED_RUN.finditer(text):
        initials = "".join(word[0] for word in run[0].split())
        yield range(*run.span()), "".join(filter(str.isupper, initials)).casefold()
        if not initials.isupper():
            yield range(*run.span()), initials.casefold()


def has_japanese_name(text: str, name: str) -> bool:
    """Tell whether a text has a name, and not only its characters inside another name.

    >>> [has_japanese_name("東京都とインドネシアの参議院", name) for name in ("東京", "京都", "インド", "参院")]
    [True, False, False, True]
    """
    if name in text and any(_is_own_word(text, *match.span()) for match in re.finditer(re.escape(name), text)):
        return True
    if name[0] not in text or not _may_be_abbreviation(name):
        return False
    longer = (match for match in re.finditer(_SKIPPED_KANJI.join(name), text) if len(match[0]) > len(name))
    return any(_KANJI_WORD.fullmatch(match[0]) and _is_own_word(text, *match.span()) for match in longer)


def _is_own_word(text: str, start: int, end: int) -> bool:
    tokens = tokens_at(text, start, end)
    if len(tokens) > 1 and tokens[0].start < start:
        return False
    for token in tokens:
        is_partly_covered = token.start < start or token.end > end
        is_indivisible = token.tags[2] == "人名" or (_KATAKANA.fullmatch(token.surface) and not token.is_unknown)
        if is_partly_covered and is_indivisible:
            return False
    return True


@lru_cache(maxsize=2**14)
def _may_be_abbreviation(name: str) -> bool:
    """Organisations are shortened by leaving out kanji, as 日本航空 is to 日航. People and places are not."""
    if not (1 < len(name) <= _LONGEST_ABBREVIATION and _KANJI_WORD.fullmatch(name)):
        return False
    return all(token.tags[2] not in ("人名", "地域") for token in tokens_at(name, 0, len(name)))
