"""Lists the candidate spans of a window as arrays, for a head that scores them all at once."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from templates.ner.examples import NerExample
from templates.ner.spans import LabelledSpan

UNTAUGHT = -100  # the target of a span that is neither right nor wrong


class WindowSpans:
    """Lists the candidate spans of a window: all of up to `max_words` words, and the dictionary's names.

    Attributes:
        words: (spans, 2), the index of each span's first and last word.
    """

    def __init__(self, example: NerExample, max_words: int) -> None:
        window = example.window
        self._window = window
        self.words = _all_spans(window.starts, len(window.words), max_words)
        for start, end in dict.fromkeys(name[:2] for name in example.known):
            first, after = (bisect_left(window.words, (edge,)) for edge in (start, end))
            if first in window.starts and after - first > max_words and window.words[after - 1].end == end:
                self.words = np.append(self.words, [[first, after - 1]], axis=0)

    @cached_property
    def offsets(self) -> np.ndarray:
        """The start and the end of each span in the text, as (spans, 2)."""
        return np.array(self._window.words)[self.words, [0, 1]]

    def tokens(self, opening: int) -> np.ndarray:
        """Return (spans, 3): the first token, the last token and the number of words, after `opening` other tokens."""
        window = self._window
        sizes = np.fromiter(map(len, window.tokens), np.int64)
        with_marks = sizes.copy()
        if window.marks:
            with_marks[list(window.marks)] += 1
        ends = with_marks.cumsum() + opening
        firsts, lasts = self.words.T
        return np.array([(ends - sizes)[firsts], ends[lasts] - 1, lasts - firsts + 1]).T

    def targets(self, gold_spans: Sequence[LabelledSpan], labels: Sequence[str]) -> np.ndarray:
        """Return for each candidate 0 if it is no entity, and otherwise 1 more than the index of its label."""
        targets = np.zeros(len(self.words), dtype=int)
        matches = [self.equal_to(gold) for gold in gold_spans]
        for gold, is_equal in zip(gold_spans, matches, strict=True):
            if not is_equal.any():  # a part of an entity that cannot be found is neither right nor wrong
                targets[self.overlapping(gold)] = UNTAUGHT
        for gold, is_equal in zip(gold_spans, matches, strict=True):
            targets[is_equal] = 1 + labels.index(gold.label)
        return targets

    def equal_to(self, span: LabelledSpan) -> np.ndarray:
        """Return a mask of the candidate that has the span's offsets. There may be none."""
        return np.asarray((self.offsets == span[:2]).all(axis=1))

    def overlapping(self, span: LabelledSpan) -> np.ndarray:
        """Return a mask of the candidates that share a character with the span."""
        return (self.offsets[:, 0] < span.end) & (span.start < self.offsets[:, 1])

    def within(self, index: int) -> np.ndarray:
        """Return a mask of one candidate and of those that are parts of it."""
        first, last = self.words[index]
        return np.asarray((first <= self.words[:, 0]) & (self.words[:, 1] <= last))

    def by_parts(self, index: int, probabilities: np.ndarray) -> np.ndarray:
        """Return for each label the mean probability that a candidate's word is in a part of it with that label."""
        lengths = self.words[:, 1] - self.words[:, 0] + 1
        by_label = (lengths * self.within(index)) @ probabilities / lengths[index]
        return np.asarray(by_label / max(by_label.sum(), 1))


@lru_cache(maxsize=1024)
def _all_spans(starts: range, word_count: int, max_words: int) -> np.ndarray:
    """Return (spans, 2): the first and the last word of every span. Windows of one size share the result."""
    firsts = np.repeat(starts, max_words)
    lasts = firsts + np.tile(np.arange(max_words), len(starts))
    spans = np.stack([firsts, lasts], axis=1)[lasts < word_count]
    spans.setflags(write=False)
    return np.asarray(spans)
