"""Selects the sentences of a long source that are most likely to hold the words of its target."""

import re
from collections.abc import Iterable, Sequence
from math import sqrt
from typing import Self
from zlib import crc32

import numpy as np
from pydantic import BaseModel, Field
from scipy.sparse import csr_array

from retrieval.words import dice, split_words

READ_CHARACTERS = 20_000  # sentences are selected from this much of a source
_MAX_SENTENCE_CHARACTERS = 400  # a longer one is split, so that its parts can be selected
# A full stop does not end a sentence after an initial, or before a lower-case letter in a text that has capitals.
_END = r"(?<!\b[A-Z])[.!?]+[\"'”’)]*\s+{}|[。！？।]+[」』）]*\s*|\n\s*"
_END_WITH_CAPITALS = re.compile(_END.format(r"(?![a-z\s])"))
_END_WITHOUT_CAPITALS = re.compile(_END.format(""))
_PART = re.compile(rf"(?s).{{1,{_MAX_SENTENCE_CHARACTERS}}}(?:\s|\Z)|.{{1,{_MAX_SENTENCE_CHARACTERS}}}")
_POSITIONS = 5  # the first sentences and the last ones each have a weight for their position
_WORD_BUCKETS = 4096
_WIDTH = 1 + 2 * (_POSITIONS + 1) + _WORD_BUCKETS
_L2_PENALTY = 3.0


class SentenceSelector(BaseModel, frozen=True):
    """A linear model that predicts a sentence's word overlap with the target from its position and its words.

    Words are hashed to a few thousand weights, so the model holds no text.

    Example:
        >>> rows = [("Hello. Sadly my cup broke. Thanks.", "cup broke"), ("Sadly my saw broke. Thanks.", "saw broke")]
        >>> SentenceSelector.learn(rows * 9, "en").selected("Hello. Sadly my pen broke. Thanks.", 20)
        'Sadly my pen broke.'
    """

    language: str
    weights: tuple[float, ...] = Field(min_length=_WIDTH, max_length=_WIDTH)

    @classmethod
    def learn(cls, rows: Iterable[tuple[str, str]], language: str) -> Self:
        """Fit a selector to pairs of a source and its target."""
        from scipy.sparse import vstack
        from scipy.sparse.linalg import lsqr

        blocks = []
        overlaps = list[float]()
        for source, target in rows:
            sentences = _word_sets(split_sentences(source[:READ_CHARACTERS]), language)
            target_words = frozenset(split_words(target, language))
            blocks.append(_features(sentences))
            overlaps += (dice(sentence, target_words) for sentence in sentences)
        weights = lsqr(vstack(blocks), np.array(overlaps), damp=sqrt(_L2_PENALTY))[0]
        return cls(language=language, weights=weights.round(4).tolist())

    def selected(self, source: str, characters: int) -> str:
        """Return the best sentences that fit in so many characters, in their order. The very best is always kept."""
        if len(source) <= characters:
            return source
        sentences = split_sentences(source[:READ_CHARACTERS])
        scores = _features(_word_sets(sentences, self.language)) @ np.array(self.weights)
        kept = list[int]()
        used = 0
        for index in np.argsort(-scores, kind="stable").tolist():
            if not kept or used + len(sentences[index]) <= characters:
                kept.append(index)
                used += len(sentences[index])
        return "".join(sentences[index] for index in sorted(kept)).rstrip() or source


def split_sentences(text: str) -> list[str]:
    """Split a text into sentences, each with the spaces that follow it.

    >>> split_sentences("The U.S. Navy paid 1.5 mln. It was approx. half.\\n「雨だ。」晴れた。")
    ['The U.S. Navy paid 1.5 mln. ', 'It was approx. half.\\n', '「雨だ。」', '晴れた。']
    """
    pattern = _END_WITHOUT_CAPITALS if text.islower() else _END_WITH_CAPITALS
    ends = [match.end() for match in pattern.finditer(text)]
    sentences = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [part for sentence in sentences if sentence.strip() for part in _parts(sentence)]


def _parts(sentence: str) -> list[str]:
    return [sentence] if len(sentence) <= _MAX_SENTENCE_CHARACTERS else _PART.findall(sentence)


def _word_sets(sentences: Sequence[str], language: str) -> list[frozenset[str]]:
    return [frozenset(split_words(sentence, language)) for sentence in sentences]


def _features(sentences: Sequence[frozenset[str]]) -> csr_array:
    """Return (sentences, weights): a constant, the position from each end, and the hashed words."""
    columns = list[int]()
    values = list[float]()
    starts = [0]
    for index, words in enumerate(sentences):
        from_end = len(sentences) - 1 - index
        columns += [0, 1 + min(index, _POSITIONS), 2 + _POSITIONS + min(from_end, _POSITIONS)]
        columns += sorted(_WIDTH - 1 - crc32(word.encode(errors="surrogatepass")) % _WORD_BUCKETS for word in words)
        values += [1, 1, 1, *(1 / sqrt(len(words)) for _ in words)]
        starts.append(len(columns))
    return csr_array((values, columns, starts), shape=(len(sentences), _WIDTH))
