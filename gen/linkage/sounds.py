"""Spells how a name sounds in Latin letters, so that it can be compared across scripts."""

import re
import unicodedata
from functools import lru_cache

from anyascii import anyascii
from rapidfuzz import fuzz

from gen.linkage.japanese import readings
from gen.utils.kanji import reading_of_word
from retrieval import japanese
from retrieval.words import primary_language

_DIGRAPHS = {"ph": "f", "ch": "s", "ts": "s", "th": "s"}
# Letters that stand for one another when a name passes from one language to another.
_ALIKE = str.maketrans("lvcqzjx", "rbkksgs", "aeiouyhw")
_UNVOICED = str.maketrans("bpvgzdj", "fffksts")
_WORTH_OF_CONSONANTS = 0.9  # the similarity of two names that have the same consonants


def romanised(text: str, language: str) -> str:
    """Return a text in Latin letters. Stored runs depend on the result, so it must not change.

    >>> romanised("三菱製紙", "ja"), romanised("Серге́й B.", "ru")
    ('mitsubishiseishi', 'sergeyb')
    """
    text = unicodedata.normalize("NFKC", text).casefold()
    if primary_language(language) == "ja":
        words = japanese.tokens(text)
        text = "".join(map(reading_of_word, words))
    return re.sub("[^a-z0-9]", "", anyascii(text).lower())


def consonants(roman: str) -> str:
    """Return the consonants of a text in Latin letters, with those that sound alike folded into one.

    >>> consonants("giovanni"), consonants(romanised("ジョバンニ", "ja"))
    ('gbn', 'gbn')
    """
    simple = re.sub("|".join(_DIGRAPHS), lambda found: _DIGRAPHS[found[0]], roman).translate(_ALIKE)
    return re.sub(r"(\D)\1+", r"\1", simple)


def sound_similarity(first: str, second: str) -> float:
    """Return how alike two names in standard form sound in Japanese, from 0 to 1.

    >>> sound_similarity("山田太郎", "ヤマダタロウ"), sound_similarity("sony", "ソニー")
    (1.0, 0.9)
    """
    best = max(fuzz.ratio(one, other) for one in readings(first) for other in readings(second)) / 100
    if re.search("[a-z]", first + second):  # an English word is not spelled as it is read
        by_consonants = fuzz.ratio(unvoiced_consonants(first), unvoiced_consonants(second)) / 100
        return max(best, _WORTH_OF_CONSONANTS * by_consonants)
    return best


@lru_cache(2**16)
def unvoiced_consonants(name: str) -> str:
    """Return the consonants of a name in standard form, so that an English word and its kana give much the same."""
    spelled = re.sub("[^a-z ]+", lambda found: f" {readings(found[0])[0]} ".replace("h", "f"), name)
    spelled = re.sub("c(?=[eiy])|t(?=ion)|(?<=[sc])f", "s", spelled).replace("x", "ks")
    return consonants(re.sub("r(?![aeiouy])| ", "", spelled).translate(_UNVOICED))
