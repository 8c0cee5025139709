"""Splits a question with a context of any length into windows that fit the model's input.

The windows overlap, and each includes the question. A window without the answer is trained to give no answer, which
makes the scores of different windows comparable. A row has no answer only if every window says so.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from gen.decoding.generator import Generator
from gen.errors import GenError
from gen.models.tokenization import truncate
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.passage import Passage, split_units, word_units
from gen.tasks.qa.rows import QaRow
from gen.utils.console import Counts
from templates.text.tokens import Tokens, one_line
from templates.text.words import primary_language

# T5 was trained on SQuAD with these two words.
BEFORE_QUESTION = "question:"
BEFORE_CONTEXT = "context:"


class QuestionWindow(NamedTuple):
    """Holds one model input: the question, and a range of the context's units."""

    passage: Passage
    units: range
    ids: list[int]
    text: str  # what the ids stand for
    first: int  # the position of the first unit among the ids
    is_question_truncated: bool = False

    @property
    def context(self) -> str:
        """Return the part of the context that this window covers."""
        return self.passage.text[self.passage.units[self.units.start].start : self.passage.units[self.units[-1]].end]

    def unit_edges(self) -> np.ndarray:
        """Return (units, 2): the position in `ids` of each unit's first and last token."""
        sizes = np.array([len(self.passage.units[unit].tokens) for unit in self.units])
        ends = self.first + sizes.cumsum()
        return np.stack([ends - sizes, ends - 1], axis=1)

    def position(self, offset: int) -> int:
        """Return the position in `ids` of the unit that holds the character at this offset in the context."""
        before = self.passage.units[self.units.start : self.passage.units_of(offset, offset + 1).start]
        return self.first + sum(len(unit.tokens) for unit in before)


class Windower:
    """Splits rows into overlapping windows of at most `lengths.source` tokens."""

    def __init__(self, generator: Generator, config: QaConfig, counts: Counts) -> None:
        self._counts = counts
        self._config = config
        self._tokenizer = generator.encoder.literal
        try:
            self._tokenizer.check_copies()
        except ValueError as error:
            raise GenError(f"qa: {error}") from error
        # A head can only point at whole tokens, and a Japanese token often holds the end of an answer and a particle.
        self._splits_by_words = bool(generator.traits.head) and primary_language(config.language) == "ja"
        self._encode = lru_cache(2**16)(self._tokens)
        self._passage = lru_cache(8)(self._read)  # the questions on one context are usually consecutive
        if (separator := generator.traits.pair_separator) is not None:
            self._question_prefix = ""
            self._separator_ids = separator
            self._separator_text = "".join(map(generator.token_text, separator))
        else:
            self._question_prefix = BEFORE_QUESTION
            self._separator_text = BEFORE_CONTEXT
            self._separator_ids = list(self._encode(f" {BEFORE_CONTEXT}"))
        self._size = config.lengths.source - self._tokenizer.source_frame.size - len(self._separator_ids)
        if self._size // 2 <= len(self._encode(self._question_prefix)):
            raise GenError(f"lengths.source={config.lengths.source} leaves no room for a question. Raise it.")

    def windows(self, row: QaRow) -> list[QuestionWindow]:
        """Return the windows of a row. A row with an empty context has none."""
        question = one_line(f"{self._question_prefix} {row.question}")
        kept = truncate(question, self._tokenizer.encode([question])[0], self._size // 2)
        if self._splits_by_words:  # so that its words have the same tokens as in the context
            words = word_units(self._tokenizer, kept.text, self._config.language)
            tokens = [token for word in words for token in word.tokens]
            kept = kept._replace(ids=tokens) if len(tokens) <= self._size // 2 else kept
        self._counts.add(kept.was_truncated, "question[|s]", "[was|were] truncated to half of lengths.source.")
        passage = self._passage(row.context)
        context_tokens = self._size - len(kept.ids)
        stride = self._config.qa.stride
        overlap = context_tokens // 3 if stride is None else min(stride, context_tokens * 3 // 4)
        windows = []
        first = len(self._tokenizer.source_frame.before) + len(kept.ids) + len(self._separator_ids)
        for span in _slide([len(unit.tokens) for unit in passage.units], context_tokens, overlap):
            units = passage.units[span.start : span.stop]
            pair = chain(kept.ids, self._separator_ids, *(unit.tokens for unit in units))
            ids = self._tokenizer.source_frame.around(pair)
            shown = one_line(row.context[units[0].start : units[-1].end])
            text = f"{kept.text} {self._separator_text} {shown}"
            windows.append(QuestionWindow(passage, span, ids, text, first, kept.was_truncated))
        return windows

    def _read(self, context: str) -> Passage:
        if self._splits_by_words:
            units = word_units(self._tokenizer, context, self._config.language)
        else:
            units = split_units(self._tokenizer, context)
        return Passage(context, units, self._encode, self._config.language, self._config.qa.snap_to_words)

    def _tokens(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode([text])[0].ids)


def _slide(sizes: Sequence[int], room: int, overlap: int) -> Iterator[range]:
    """Yield ranges of units that have at most `room` tokens, and overlap by at most `overlap`.

    `sizes` has the tokens of each unit. A range has at least one unit, even if that is longer than `room`.

    >>> list(_slide([1] * 7, room=4, overlap=2))
    [range(0, 4), range(2, 6), range(4, 7)]
    """
    offsets = [0, *accumulate(sizes)]
    start = 0
    stop = 0
    while stop < len(sizes):
        stop = max(bisect_right(offsets, offsets[start] + room) - 1, start + 1)
        yield range(start, stop)
        start = max(bisect_left(offsets, offsets[stop] - overlap), start + 1)
