"""Names and numbers that a prediction can only have taken from a neighbour."""

import unicodedata
from collections.abc import Iterable, Sequence

import regex

from retrieval import japanese
from retrieval.words import MARK, SPACED, primary_language

_NUMBER = regex.compile(r"\d+(?:[.,]\d+)*")
_WORD = regex.compile(rf"[{SPACED}&&\p{{L}}][{SPACED}{MARK}]+", regex.V1)
_PROPER_NOUN = "固有名詞"


class Borrowing:
    """Finds borrowed facts. Names are the words that `texts` write with a capital and never without.

    Texts that are all in one case, as headlines often are, tell nothing. In Japanese, the dictionary tells.

    >>> borrowing = Borrowing(["Shares of Acme rose", "The shares of Zeta fell"], "en")
    >>> borrowing.borrowed("acme shares fall 5.2 pct", "The shares of Zeta fell", ["acme shares up 5.2 pct"])
    ['5.2', 'acme']
    """

    def __init__(self, texts: Iterable[str], language: str) -> None:
        self._is_japanese = primary_language(language) == "ja"
        telling = (text for text in map(_folded, texts) if not (text.islower() or text.isupper() or text.istitle()))
        words = {word for text in telling for word in _WORD.findall(text)}
        self._names = {word.lower() for word in words if word[0].isupper()} - words

    def borrowed(self, prediction: str, source: str, shown: Sequence[str]) -> list[str]:
        offered = {fact for target in shown for fact in self._facts(target)}
        return self.missing(self._facts(prediction) & offered, source)

    def missing(self, facts: Iterable[str], text: str) -> list[str]:
        """The facts that the text does not have."""
        text = _folded(text).lower()
        known = _numbers(text) | set(_WORD.findall(text))
        # Japanese words are split otherwise in another context.
        return sorted(fact for fact in facts if fact not in known and not (_is_unspaced(fact) and fact in text))

    def _facts(self, text: str) -> set[str]:
        text = _folded(text)
        facts = _numbers(text) | (set(_WORD.findall(text.lower())) & self._names)
        if self._is_japanese:
            facts.update(token.surface.lower() for token in japanese.tokens(text) if _PROPER_NOUN in token.feature)
        return facts


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _numbers(text: str) -> set[str]:
    return {number.replace(",", "") for number in _NUMBER.findall(text)}


def _is_unspaced(fact: str) -> bool:
    return not (_NUMBER.fullmatch(fact) or _WORD.fullmatch(fact))
