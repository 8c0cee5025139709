"""The words of a target with what their form gives away, and the source that vouches for them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import regex

from retrieval import japanese
from retrieval.words import MARK, SPACED, UNSPACED, primary_language

_SPACED_WORD = rf"(?:[{SPACED}&&\p{{L}}]\.){{2,}}|{SPACED}[{SPACED}{MARK}]*(?:(?<=\d)[.,]\d[{SPACED}{MARK}]*)*"
_ANY_SPACED = regex.compile(_SPACED_WORD, regex.V1)
_ASCII_WORD = re.compile(r"(?:[A-Za-z]\.){2,}|[A-Za-z0-9]+(?:(?<=\d)[.,]\d[A-Za-z0-9]*)*")  # the same, and faster
_WORD = regex.compile(rf"{_SPACED_WORD}|(?P<run>(?:{UNSPACED}{MARK}*)+)", regex.V1)
_LETTER = regex.compile(rf"{UNSPACED}{MARK}*", regex.V1)
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_SENTENCE_START = re.compile(r"(?:^|[.!?:\n\"“])[\W_]{0,4}")
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{L}++(?: \p{Lu}\p{L}++)++")
_JOINS = re.compile(r"[-/&.,:・'’]?")
_POSSESSIVE = re.compile(r"['’]s\b")
_STEM = 5  # letters that two forms of a word have in common, as `Japan` and `Japanese` do

# `capital` is a word that opens a sentence, and so may be either.
Form = Literal["number", "name", "capital", "common", "unknown"]


class TargetWord(NamedTuple):
    text: str  # folded
    start: int
    end: int
    form: Form


@lru_cache(maxsize=2**14)
def target_words(text: str, language: str) -> tuple[TargetWord, ...]:
    """
    >>> [(word.text, word.form) for word in target_words("The U.S. sells 1,200.5", "en")]
    [('the', 'capital'), ('us', 'name'), ('sells', 'common'), ('1200.5', 'number')]
    >>> [word.text for word in target_words("東京で３人が重傷", "ja") if word.form != "common"]
    ['東京', '3']
    """
    starts, tells = {match.end() for match in _SENTENCE_START.finditer(text)}, _case_tells(text, spaced_words(text))
    words = list[TargetWord]()
    for match in _WORD.finditer(text):
        if match["run"]:
            words += _unspaced_words(match, language)
        else:
            words.append(
                TargetWord(
                    folded(match[0]), match.start(), match.end(), _form(match[0], tells, match.start() in starts)
                )
            )
    return tuple(words)


def spaced_words(text: str) -> list[str]:
    return (_ASCII_WORD if text.isascii() else _ANY_SPACED).findall(text)


@lru_cache(maxsize=2**16)
def folded(word: str) -> str:
    word = unicodedata.normalize("NFKC", word).casefold().replace(",", "")
    if word.endswith("."):
        return word.replace(".", "")
    return word if word.isascii() else "".join(str(unicodedata.decimal(letter, letter)) for letter in word)


def _case_tells(text: str, words: Sequence[str]) -> bool:
    """Not in a text that has no capital, or has one on every long word."""
    return not text.islower() and any(word.islower() and len(word) > 3 for word in words)


def _form(word: str, case_tells: bool, opens_sentence: bool) -> Form:
    if any(map(str.isdecimal, word)):
        return "number"
    if word == word.lower():
        return "common" if case_tells and word.islower() else "unknown"
    return "name" if case_tells and len(word) > 1 and not opens_sentence else "capital"


def _unspaced_words(run: regex.Match[str], language: str) -> Iterator[TargetWord]:
    if primary_language(language) != "ja":
        for letter in _LETTER.finditer(run.string, *run.span()):
            yield TargetWord(folded(letter[0]), letter.start(), letter.end(), "unknown")
        return
    forms: dict[str, Form] = {"固有名詞": "name", "数": "number"}
    end = run.start()
    for token in japanese.tokens(run[0]):
        start, end = end, end + len(token.surface)
        form = forms.get(token.feature[1], "unknown" if token.is_unk else "common")
        yield TargetWord(folded(token.surface), start, end, form)


class SourceText:
    """A text, as what vouches for words."""

    def __init__(self, text: str, language: str) -> None:
        self._given, self._language, self._text = text, language, unicodedata.normalize("NFKC", text)
        self._spelled = set(spaced_words(self._text))
        self.words = set(map(folded, self._spelled))

    def has(self, word: str) -> bool:
        """
        >>> source = SourceText("Japanese firms pay New York 20 pct, 東京都で", "en")
        >>> list(filter(source.has, ["japan", "20pct", "2", "東京", "fir", "ny"]))
        ['japan', '20pct', '東京', 'ny']
        """
        if word in self.words:
            return True
        if numbers := _NUMBER.findall(word):
            return self._numbers.issuperset(numbers)
        if _LETTER.match(word):  # such words are split otherwise in another context
            return word in self._text
        return (len(word) >= _STEM and word[:_STEM] in self._stems) or (len(word) > 1 and word in self._initials)

    def by_case(self) -> tuple[set[str], set[str]]:
        """The words that it writes with a capital, and those without, if its case tells anything."""
        if not _case_tells(self._text, list(self._spelled)):
            return set(), set()
        lower = set(filter(str.islower, self._spelled))
        return {folded(word) for word in self._spelled - lower if word != word.lower()}, set(map(folded, lower))

    @cached_property
    def names(self) -> set[str]:
        return {word.text for word in target_words(self._given, self._language) if word.form in ("name", "capital")}

    @cached_property
    def _numbers(self) -> set[str]:
        return {number for word in self.words if not word.isalpha() for number in _NUMBER.findall(word)}

    @cached_property
    def _initials(self) -> str:
        """Those of each run of capitalised words, in one text."""
        return " ".join("".join(word[0] for word in run.split()) for run in _CAPITALISED.findall(self._text)).casefold()

    @cached_property
    def _stems(self) -> set[str]:
        return {word[:_STEM] for word in self.words}


def without(text: str, words: Sequence[TargetWord]) -> str:
    """A text without some of its words, and without the marks that joined them.

    >>> text = "Acme's U.S.-Orbit deal (Zeta), done"
    >>> without(text, [word for word in target_words(text, "en") if word.form != "common"])
    'deal, done'
    """
    if not words:
        return text
    kept, end = list[str](), 0
    for word in words:
        if not (end and _JOINS.fullmatch(text, end, max(word.start, end))):
            kept.append(text[end : word.start])
        end = ending.end() if (ending := _POSSESSIVE.match(text, word.end)) else max(word.end, end)
    gapped = "\0".join(part.replace("\0", " ") for part in (*kept, text[end:]))
    gapped = re.sub(r"[(（「\[]\0[ \0]*[)）」\]]", "\0", gapped)
    gapped = re.sub(r"(?m)^\0[ \0,:、：-]*|(?<![ \0]) *\0[ \0]*+(?=[,.:;!?]|$)", "", gapped)
    return re.sub(r"(?<! ) *\0[ \0]*", lambda gap: " " * (" " in gap[0]), gapped)
