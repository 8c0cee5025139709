"""A question with a context of any length, as inputs that a model can read."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

from gen.decoding.generator import Generator
from gen.errors import GenError
from gen.models.tokenization import truncate
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.passage import Passage, split_units
from gen.tasks.qa.rows import QaRow
from gen.utils.console import Counts
from templates.text.tokens import Tokens, one_line

BEFORE_QUESTION, BEFORE_CONTEXT = "question:", "context:"  # as T5 was taught to read SQuAD


class QuestionWindow(NamedTuple):
    passage: Passage
    units: range
    ids: list[int]
    text: str  # what the ids stand for
    first: int  # the position of the first unit among the ids
    is_question_truncated: bool = False

    @property
    def context(self) -> str:
        return self.passage.text[self.passage.units[self.units.start].start : self.passage.units[self.units[-1]].end]

    def position(self, offset: int) -> int:
        """Where among the ids the unit stands that holds a character."""
        before = self.passage.units[self.units.start : self.passage.units_of(offset, offset + 1).start]
        return self.first + sum(len(unit.tokens) for unit in before)


class Windower:
    def __init__(self, generator: Generator, config: QaConfig, counts: Counts) -> None:
        self._counts, self._config, self._tokenizer = counts, config, generator.encoder.literal
        try:
            self._tokenizer.check_copies()
        except ValueError as error:
            raise GenError(f"qa: {error}") from error
        self._encode = lru_cache(2**16)(self._tokens)
        self._passage = lru_cache(8)(self._read)  # questions on one context stand together
        if (separator := generator.traits.pair_separator) is not None:
            self._opening, self._lead = "", [separator]
            self._between = generator.token_text(separator)
        else:
            self._opening, self._between = BEFORE_QUESTION, BEFORE_CONTEXT
            self._lead = list(self._encode(f" {BEFORE_CONTEXT}"))
        self._size = config.lengths.source - self._tokenizer.source_frame.size - len(self._lead)
        if self._size // 2 <= len(self._encode(self._opening)):
            raise GenError(f"lengths.source={config.lengths.source} leaves no room for a question. Raise it.")

    def windows(self, row: QaRow) -> list[QuestionWindow]:
        """The windows of a row, of which an empty context has none."""
        question = one_line(f"{self._opening} {row.question}")
        kept = truncate(question, self._tokenizer.encode([question])[0], self._size // 2)
        self._counts.add(kept.was_truncated, "question[|s]", "[was|were] truncated to half of lengths.source.")
        passage, room, stride = self._passage(row.context), self._size - len(kept.ids), self._config.qa.stride
        overlap = room // 3 if stride is None else min(stride, room * 3 // 4)
        windows, first = [], len(self._tokenizer.source_frame.before) + len(kept.ids) + len(self._lead)
        for span in _slide([len(unit.tokens) for unit in passage.units], room, overlap):
            units = passage.units[span.start : span.stop]
            ids = self._tokenizer.source_frame.around(chain(kept.ids, self._lead, *(unit.tokens for unit in units)))
            shown = one_line(row.context[units[0].start : units[-1].end])
            text = f"{kept.text} {self._between} {shown}"
            windows.append(QuestionWindow(passage, span, ids, text, first, kept.was_truncated))
        return windows

    def _read(self, context: str) -> Passage:
        units = split_units(self._tokenizer, context)
        return Passage(context, units, self._encode, self._config.language, self._config.qa.snap_to_words)

    def _tokens(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode([text])[0].ids)


def _slide(sizes: Sequence[int], room: int, overlap: int) -> Iterator[range]:
    """
    >>> list(_slide([1] * 7, room=4, overlap=2))
    [range(0, 4), range(2, 6), range(4, 7)]
    """
    before = [0, *accumulate(sizes)]
    start = stop = 0
    while stop < len(sizes):
        stop = max(bisect_right(before, before[start] + room) - 1, start + 1)
        yield range(start, stop)
        start = max(bisect_left(before, before[stop] - overlap), start + 1)
