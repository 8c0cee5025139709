"""Keeps a text that was shortened to a limit of characters to whole words.

A search within a limit fills the last characters with whichever tokens fit, and so makes up words such as `sy`.
"""

import re
from collections.abc import Callable, Sequence
from itertools import zip_longest

from retrieval.grounding.facts import Facts
from retrieval.grounding.miscopies import CODE_LABEL
from retrieval.grounding.tokens import tokens_at
from retrieval.grounding.words import SourceText, TargetWord, target_words
from retrieval.words import primary_language

_SHORTEST_NEW_WORD = 3  # ASCII letters, for a last word that only the training rows have. Two kanji are enough.
_INCOMPLETE_CONJUGATIONS = ("未然", "連用タ", "仮定", "ガル")  # such as 降ら and 降っ
_JOINED = re.compile(r"[-'’&/][^\W_]")
_COMPOUND = re.compile(r"[^\W_]+(?:(?:[-&/]|['’](?!s\b))[^\W_]+)*")  # a word, or several that are joined
_PART = re.compile(r"[^\W_]+")
_ENGLISH_LINKS = frozenset(["a", "an", "the", "and", "or", "of", "for", "to", "with", "from", "at", "by", "in", "on"])
_LETTERS = re.compile(r"[a-z]+")
_NUMBER_SUFFIXES = ("st", "nd", "rd", "th", "bn", "mln", "pct")
_PERCENT_WORDS = ("percent", "pct", "パーセント")
_CLOSING_MARKS = re.compile(r"[.!?%)\]」』）】。！？％”\"]*")


class WholeWords:
    """Tells whole words from fragments, by the words that the row and the training rows have.

    Args:
        free_text: What the model writes for the row without a limit.
        source: The row's source.
        facts: The words of the training rows.

    >>> words = WholeWords("Zesuti sets payout for holders", SourceText("Zesuti pays", "en"), Facts(language="en"))
    >>> [words.accepts(text) for text in ("Zesuti pays", "Zesuti sets payout sy", "Zesuti sets pay")]
    [True, False, False]
    >>> words.truncated(lambda text: len(text) <= 16)
    'Zesuti sets'
    """

    def __init__(self, free_text: str, source: SourceText, facts: Facts) -> None:
        self._free_text = free_text
        self._source = source
        self._facts = facts
        self._free_words = self._words(free_text)
        self._row_words = {word.text for text in (free_text, source.text) for word in self._words(text)}
        self._only_joined = _only_joined(free_text, source.text)

    def accepts(self, text: str) -> bool:
        """Tell whether a text has only real and whole words, and no unsupported word that the free text lacks."""
        words = self._words(text)
        if not words or not all(map(self._is_real, words)):
            return False
        if not self._only_joined.isdisjoint(_COMPOUND.findall(text.casefold())) or self._adds_unsupported(text):
            return False
        return self._is_complete(text, words[-1]) and not self._has_filler_mark(text, words[-1])

    def truncated(self, fits: Callable[[str], bool]) -> str:
        """Return the longest start of the free text that fits and ends with a whole word. It may be empty."""
        text = self._free_text
        longest = ""
        for word, following in zip_longest(self._free_words, self._free_words[1:]):
            if not fits(text[: word.end]):
                break
            if _JOINED.match(text, word.end) or self._needs_continuation(text, word):
                continue
            if following and self._only_introduces(word, following):
                continue
            marks = _CLOSING_MARKS.match(text, word.end)
            with_marks = text[: marks.end() if marks else word.end]
            longest = with_marks if fits(with_marks) else text[: word.end]
        return longest

    def _adds_unsupported(self, text: str) -> bool:
        in_free_text = {word.identity for word in self._facts.unsupported(self._free_text, self._source)}
        return any(word.identity not in in_free_text for word in self._facts.unsupported(text, self._source))

    def _only_introduces(self, word: TargetWord, following: TargetWord) -> bool:
        """Tell whether a word of the free text means nothing without the next, as `for` or the `order` of `order 7`."""
        if self._free_text[word.end : following.start].strip(" #$€£¥"):
            return False
        if following.numbers and CODE_LABEL.fullmatch(word.text):
            return True
        return (
            primary_language(self._facts.language) == "en" and self._free_text[word.start : word.end] in _ENGLISH_LINKS
        )

    def _words(self, text: str) -> Sequence[TargetWord]:
        # Not through the cache, which would keep each source in memory.
        return target_words.__wrapped__(text, self._facts.language)

    def _is_real(self, word: TargetWord) -> bool:
        if word.text in self._row_words or self._facts.knows(word):
            return True
        if not word.numbers:
            return self._source.has_stem(word)
        is_one_token = any(map(str.isdecimal, word.text)) and " " not in word.text
        units = _LETTERS.findall(word.text) if is_one_token else []
        if not all(unit in self._row_words or unit in _NUMBER_SUFFIXES for unit in units):
            return False  # such as `42cm` for `42 cents`
        # A wrong number is left to grounding, unless it is the start of a right one.
        return self._source.supports(word) or not self._starts_row_word(word)

    def _has_filler_mark(self, text: str, last: TargetWord) -> bool:
        """Tell whether a text has a mark only because it is short, as in `payout .` or `42%` for `42 cents`."""
        ending = text[last.end :]
        if ending.startswith(" ") and not self._free_text.endswith(ending):
            return True
        has_percentage = "%" in self._free_text or "%" in self._source.text
        return "%" in text and not has_percentage and self._row_words.isdisjoint(_PERCENT_WORDS)

    def _starts_row_word(self, word: TargetWord) -> bool:
        return any(other.startswith(word.text) for other in self._row_words)

    def _is_complete(self, text: str, last: TargetWord) -> bool:
        if text.endswith(("-", "'", "’", "/", "&")) or self._needs_continuation(text, last):
            return False
        if len(last.text) == 1 and last.text.isascii() and last.text.isalpha():
            # The row has a lone `s` if it has a possessive, so the letter must end the same chunk there.
            return text.split()[-1] in f"{self._free_text} {self._source.text}".split()
        if last.text in self._row_words:
            return True
        if last.numbers:
            return self._source.supports(last)
        is_long_enough = len(last.text) >= (_SHORTEST_NEW_WORD if last.text.isascii() else _SHORTEST_NEW_WORD - 1)
        return is_long_enough and not self._starts_row_word(last)

    def _needs_continuation(self, text: str, word: TargetWord) -> bool:
        """Tell whether a Japanese word is a prefix, or a verb without its ending."""
        if primary_language(self._facts.language) != "ja":
            return False
        return any(
            token.tags[0] == "接頭詞" or token.tags[5].startswith(_INCOMPLETE_CONJUGATIONS)
            for token in tokens_at(text, word.end - 1, word.end)
        )


def _only_joined(free_text: str, source: str) -> set[str]:
    """Return the words that a row has only as parts of a compound, such as the `smith` of `Smith-Jones`.

    Of the source's compounds only names count, because `Tokyo` is a fair word for `Tokyo-based`.
    """
    in_free_text = _COMPOUND.findall(free_text)
    in_source = _COMPOUND.findall(source)
    compounds = " ".join([*in_free_text, *filter(str.istitle, in_source)])
    return set(_PART.findall(compounds.casefold())) - {word.casefold() for word in (*in_free_text, *in_source)}
