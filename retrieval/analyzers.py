"""Splits text into index terms, by language. A change to the terms needs a new format version of the index."""

import unicodedata
from collections.abc import Callable
from itertools import pairwise

import regex
import Stemmer

from retrieval import kuromoji
from retrieval.words import MARK, SPACED, UNSPACED, primary_language

Analyzer = Callable[[str], list[str]]

NGRAMS = "ngrams"  # in place of a language, for names, which are spelt in many ways

# Unicode's word boundaries, which search servers follow too: "u.s", "don't" and "1,200.5" are one word each.
_JOINT = r"(?<=[\p{L}\p{M}])[.:'](?=\p{L})|(?<=\d)[.,;'](?=\d)|_+"
_PART = rf"{SPACED}[{SPACED}{MARK}]*"
_WORD_OR_RUN = regex.compile(rf"({_PART}(?:(?:{_JOINT}){_PART})*)|((?:{UNSPACED}{MARK}*)+)", regex.V1)
_LETTER = regex.compile(rf".{MARK}*")
_RUN = regex.compile(rf"[\p{{L}}\p{{N}}{MARK}]+", regex.V1)
_HAN = regex.compile(r"\p{Han}")
_TO_KATAKANA = {code: code + ord("ァ") - ord("ぁ") for code in range(ord("ぁ"), ord("ゖ") + 1)}

# The list of Lucene's English analyzer, so that a search server agrees with the embedded index.
_ENGLISH_STOP_WORDS = frozenset(
    "a an and are as at be but by for if in into is it no not of on or such that the their then there these they "  # noqa: SIM905
    "this to was will with".split()
)
_PORTER = Stemmer.Stemmer("porter", 0)  # no cache: the index asks once for each piece


def analyzer_for(language: str, user_dictionary: kuromoji.UserDictionary | None = None) -> Analyzer:
    """Return the function that splits a text of this language into index terms."""
    if language == NGRAMS:
        return letter_ngrams
    if primary_language(language) == "ja":
        return kuromoji.JapaneseAnalyzer(user_dictionary)
    if user_dictionary:
        raise ValueError(f"only Japanese takes a user dictionary, and the language is {language}.")
    return english_terms if primary_language(language) == "en" else unicode_terms


def splitter_for(language: str) -> Callable[[str], list[str]]:
    """Return a function that splits a text into pieces which can be analysed separately.

    A Japanese word depends on the words around it, so a Japanese text is one piece.
    """
    return (lambda text: [text]) if primary_language(language) == "ja" else str.split


def unicode_terms(text: str) -> list[str]:
    """Return the lower-cased words of any script. A script without spaces gives overlapping pairs of characters.

    >>> unicode_terms("Ｃafé 1,200.5 北京市")
    ['café', '1,200.5', '北京', '京市']
    """
    terms = []
    for word, run in _WORD_OR_RUN.findall(unicodedata.normalize("NFKC", text).lower().replace("’", "'")):
        if word:
            terms.append(word)
        else:
            terms += [first + second for first, second in pairwise(_LETTER.findall(run))] or [run]
    return terms


def letter_ngrams(text: str) -> list[str]:
    """Return pairs and triples of characters, including the edges of words, and each kanji alone.

    Single kanji let an abbreviation such as 東大 find its full name.

    >>> letter_ngrams("Ａb, 東"), letter_ngrams("とうだい") == letter_ngrams("ﾄｳﾀﾞｲ")
    ([' a', 'ab', 'b ', ' ab', 'ab ', ' 東', '東 ', ' 東 ', '東'], True)
    """
    text = unicodedata.normalize("NFKC", text).casefold().translate(_TO_KATAKANA)
    words = [f" {word} " for word in _RUN.findall(text)]
    grams = [word[start : start + size] for word in words for size in (2, 3) for start in range(len(word) - size + 1)]
    return [*grams, *_HAN.findall(text)]


def english_terms(text: str) -> list[str]:
    """Return the Porter stems of a text, without possessives and stop words.

    >>> english_terms("The bank's rates are rising")
    ['bank', 'rate', 'rise']
    """
    bare = text.strip('.,;:"()<>')
    is_plain = bare.isascii() and bare.isalnum()  # most pieces are, and they need no pattern
    words = [bare.lower()] if is_plain else [word.removesuffix("'s") for word in unicode_terms(text)]
    # Lucene's Porter leaves words of one or two letters alone; Snowball's would turn "us" into "u".
    return [_PORTER.stemWord(word) if len(word) > 2 else word for word in words if word not in _ENGLISH_STOP_WORDS]
