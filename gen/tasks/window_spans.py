"""Lists the candidate spans of a window, for the tasks whose head scores spans."""

import numpy as np

from templates.ner.examples import NerExample
from templates.ner.spans import LabelledSpan


class WindowSpans:
    """The candidate spans of a window: all of up to `max_words` words, and the dictionary's names.

    Attributes:
        words: (spans, 2), the index of each span's first and last word.
        offsets: (spans, 2), each span's start and end in the text.
    """

    def __init__(self, example: NerExample, max_words: int) -> None:
        window = example.window
        self._window = window
        word_offsets = np.array(window.words)
        firsts = np.repeat(window.starts, max_words)
        lasts = firsts + np.tile(np.arange(max_words), len(window.starts))
        self.words = np.stack([firsts, lasts], axis=1)[lasts < len(window.words)]
        for start, end in dict.fromkeys(name[:2] for name in example.known):
            first, after = np.searchsorted(word_offsets[:, 0], [start, end]).tolist()
            if first in window.starts and after - first > max_words and word_offsets[after - 1, 1] == end:
                self.words = np.append(self.words, [[first, after - 1]], axis=0)
        self.offsets = word_offsets[self.words, [0, 1]]

    def tokens(self, opening: int) -> np.ndarray:
        """Return the `spans` of a `HeadInput`, for a window that follows `opening` special tokens."""
        edges = np.array([(positions[0], positions[-1]) for positions in self._window.positions(opening)])
        lengths = self.words[:, 1] - self.words[:, 0] + 1
        return np.column_stack([edges[self.words, [0, 1]], lengths])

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
