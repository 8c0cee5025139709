"""Puts back the letters that a model leaves out of a copied word because its tokenizer has no token for them."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

from retrieval.grounding.facts import Facts
from retrieval.grounding.miscopies import Miscopy, corrected
from retrieval.grounding.words import TargetWord, folded, target_words

_SHORTEST_WITHOUT_CONTEXT = 3  # letters. What is left of a shorter word is often another word, such as `a` or `in`.


class LostLetters:
    """The words of a source that have letters which the tokenizer lacks.

    Args:
        source: The part of the source that the model reads.
        is_unknown: Whether the tokenizer lacks a character.
        facts: The words of the training rows.

    >>> letters = LostLetters("I am José Peña", "ñ".__contains__, Facts(language="en"))
    >>> letters.restored("Refund for José Pea"), letters.are_missing_from("Refund for José")
    ('Refund for José Peña', True)
    """

    def __init__(self, source: str, is_unknown: Callable[[str], bool], facts: Facts) -> None:
        source = unicodedata.normalize("NFC", source)
        self._facts = facts
        self._removal = dict.fromkeys(map(ord, filter(is_unknown, set(source))))
        # Not through the cache, which would keep each source in memory.
        words = target_words.__wrapped__(source, facts.language) if self._removal else ()
        self._spellings = [source[word.start : word.end] for word in words]
        self._remains = [folded(spelling.translate(self._removal)) for spelling in self._spellings]
        self._whole_words = {word.text for word in words}
        self._positions = defaultdict[str, list[int]](list)  # of the words that lose letters, by what remains of them
        for position, word in enumerate(words):
            if self._remains[position] != word.text:
                self._positions[self._remains[position]].append(position)

    def restored(self, text: str) -> str:
        """Return a text in which each word that is a source word without its unknown letters is whole again."""
        if not self._positions:
            return text
        words = target_words(text, self._facts.language)
        miscopies = []
        for index, word in enumerate(words):
            if original := self._original(words, index):
                miscopies.append(Miscopy(word.start, word.end, _in_case_of(text, word, original)))
        return corrected(text, miscopies)

    def are_missing_from(self, text: str) -> bool:
        """Tell whether the source has a word with unknown letters that a text lacks."""
        lost = (self._spellings[position] for positions in self._positions.values() for position in positions)
        return any(spelling.casefold() not in text.casefold() for spelling in lost)

    def _original(self, words: Sequence[TargetWord], index: int) -> str | None:
        """Return the source word of which a word is the remainder, if there is no doubt about it."""
        word = words[index]
        if word.text not in self._positions or word.text in self._whole_words:
            return None
        positions = self._positions[word.text]
        in_context = [position for position in positions if self._has_same_neighbour(words, index, position)]
        if not in_context and (len(word.text) < _SHORTEST_WITHOUT_CONTEXT or self._facts.knows(word)):
            return None
        originals = [self._spellings[position] for position in in_context or positions]
        return originals[0] if len(set(map(folded, originals))) == 1 else None

    def _has_same_neighbour(self, words: Sequence[TargetWord], index: int, position: int) -> bool:
        return any(
            words[index + step].text == self._remains[position + step]
            for step in (-1, 1)
            if 0 <= index + step < len(words) and 0 <= position + step < len(self._remains)
        )


def _in_case_of(text: str, word: TargetWord, original: str) -> str:
    """Return a source word in the case that the text gives to its remainder."""
    if text.islower():
        return original.lower()
    if text.isupper():
        return original.upper()
    return original[0].upper() + original[1:] if word.is_title_case else original
