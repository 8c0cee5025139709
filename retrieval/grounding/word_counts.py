"""Counts how often training targets use each word, and how often they copy it from their source."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

from pydantic import BaseModel

from retrieval.grounding.facts import word_digest
from retrieval.words import split_words

_LEAD_WORDS = 60  # copying is counted only this far into a source
_LEAD_CHARACTERS = 1000
_MIN_COUNT = 3  # a rarer word is not stored: its counts say little, and it may be a name


class WordCount(NamedTuple):
    """The numbers of training rows that have a word in the target, near the start of the source, and in both."""

    targets: int = 0
    sources: int = 0
    both: int = 0


class WordCounts(BaseModel, frozen=True):
    """Holds a `WordCount` for each frequent word, under the word's digest.

    Example:
        >>> counts = WordCounts.learn([("Acme said that profit rose", "Acme profit up")] * 3, "en", "en")
        >>> counts.of("said"), counts.of("up").targets
        (WordCount(targets=0, sources=3, both=0), 3)
    """

    by_digest: dict[int, WordCount]

    @classmethod
    def learn(cls, rows: Iterable[tuple[str, str]], language: str, source_language: str) -> Self:
        """Count the words of pairs of a source and its target."""
        targets = Counter[str]()
        sources = Counter[str]()
        both = Counter[str]()
        for source, target in rows:
            lead = set(split_words(source[:_LEAD_CHARACTERS], source_language)[:_LEAD_WORDS])
            written = set(split_words(target, language))
            targets.update(written)
            sources.update(lead)
            both.update(lead & written)
        frequent = sorted(word for word, count in (targets | sources).items() if count >= _MIN_COUNT)
        counts = {word_digest(word): WordCount(targets[word], sources[word], both[word]) for word in frequent}
        return cls(by_digest=counts)

    def of(self, word: str) -> WordCount:
        """Return the counts of a word from `split_words`. They are zero for a rare word."""
        return self.by_digest.get(word_digest(word), WordCount())
