"""Splits texts into words without stemming, and measures how much two texts overlap."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache

import regex

from retrieval import japanese

# A letter of a script that is written without spaces.
UNSPACED = r"[[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{Nl}]]"
SPACED = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
# Marks and zero-width joiners belong to the letter before them: \w alone would tear हिन्दी apart.
MARK = r"[\p{M}\u200c\u200d]"

_WORD = regex.compile(rf"{SPACED}[{SPACED}{MARK}]*|{UNSPACED}{MARK}*", regex.V1)


def primary_language(language: str) -> str:
    """Return a language code without its region or script.

    >>> primary_language("pt-BR")
    'pt'
    """
    return language.replace("_", "-").partition("-")[0].lower()


def split_words(text: str, language: str) -> list[str]:
    """Split a text into lower-cased words.

    Japanese keeps its punctuation. In other scripts without spaces, each character is a word.

    >>> split_words("U.S. café: हिन्दी भाषा", "en")
    ['u', 's', 'café', 'हिन्दी', 'भाषा']
    >>> split_words("東京で大雨。", "ja")
    ['東京', 'で', '大雨', '。']
    """
    text = unicodedata.normalize("NFC", text)
    words = japanese.surfaces(text) if primary_language(language) == "ja" else _WORD.findall(text)
    return [word.lower() for word in words]


@lru_cache(maxsize=2**15)
def word_set(text: str, language: str) -> frozenset[str]:
    """Return the distinct words of a text."""
    return frozenset(split_words(text, language))


def dice(first: frozenset[str], second: frozenset[str]) -> float:
    """Return the Dice coefficient of two sets: 0 if they share nothing, and 1 if they are equal."""
    return 2 * len(first & second) / (len(first) + len(second)) if first or second else 1.0


def overlap_f1(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    """Return the F1 of the items that two sequences share, counting repeats. For words, this is ROUGE-1.

    >>> overlap_f1(["oil", "up", "up"], ["up"])
    0.5
    """
    return 2 * (Counter(first) & Counter(second)).total() / max(len(first) + len(second), 1)


def containment(first: frozenset[str], second: frozenset[str]) -> float:
    """Return the fraction of the smaller set that is in the larger."""
    return len(first & second) / min(len(first), len(second)) if first and second else 1.0
