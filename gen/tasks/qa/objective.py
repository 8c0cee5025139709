"""Turns rows into training examples: windows whose target is the answer, or says that there is none."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from gen.decoding.generator import Generator
from gen.models.coverage import Coverage
from gen.tasks.base import Split
from gen.tasks.objectives import HeadObjective, TargetObjective
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.passage import Passage
from gen.tasks.qa.places import locators
from gen.tasks.qa.rows import QaRow, locate
from gen.tasks.qa.windows import QuestionWindow, Windower
from gen.types import Item, TargetExample
from gen.utils.console import Counts, counted, log


class _GoldAnswer(NamedTuple):
    """Holds a gold answer, located in its context and tokenised."""

    start: int
    units: range
    tokens: list[int]
    has_given_start: bool  # the row gives the answer's position, so it was not looked up


class AnswerExamples(ABC):
    """Chooses the windows to learn from. A subclass gives each its target."""

    def __init__(self, generator: Generator, config: QaConfig, counts: Counts) -> None:
        self._config = config
        self.counts = counts
        self._windower = Windower(generator, config, counts)
        self._tokenizer = generator.encoder.literal

    @property
    @abstractmethod
    def _empty_target(self) -> list[int]:
        """The target of a window that has no answer."""

    @abstractmethod
    def _example(self, window: QuestionWindow, answer: _GoldAnswer) -> TargetExample:
        """Return the example of a window that holds the answer."""

    def examples(self, items: Sequence[Item[QaRow]], split: Split) -> Iterator[TargetExample]:
        rng = Random(self._config.seed)
        coverage = Coverage()
        windows = 0
        empty = 0
        for item in items:
            coverage.add([item.row.question, item.row.context])
            for example in self._examples_of(item.row, rng):
                windows += 1
                empty += example.target == self._empty_target
                yield example
        if split == "train":
            coverage.check(self._tokenizer, self._config.model)
        log.info(
            f"{split}: {counted(len(items), 'row[ gives|s give]')} {counted(windows, 'window[|s]')}, {empty:,} of them "
            "with no answer."
        )
        self.counts.report()

    def _examples_of(self, row: QaRow, rng: Random) -> Iterator[TargetExample]:
        """Yield an example for each window that holds the answer, and for a sample of the windows that do not."""
        if self._config.qa.takes_whole_context(row.question):
            self.counts.inform(1, "row[|s]", "[is|are] left out, because qa.whole_context_for answers [it|them].")
            return
        if not (windows := self._windower.windows(row)):
            self.counts.add(1, "row[|s]", "[has|have] an empty context, and [is|are] left out.")
            return
        empty = windows
        if row.answers:
            if not (answer := self._answer(row, windows)):
                return
            yield from (self._example(window, answer) for window in windows if _covers(window, answer.units))
            # A window with part of the answer, or with the same text elsewhere, is neither right nor empty. Skip it.
            units = answer.units
            apart = (other for other in windows if other.units.stop <= units.start or units.stop <= other.units.start)
            empty = [other for other in apart if not locate(row.model_copy(update={"context": other.context}))]
        taken = rng.sample(empty, min(len(empty), max(self._config.qa.empty_windows, not row.answers)))
        left_out = len(empty) - len(taken)
        self.counts.inform(left_out, "more window[|s]", "with no answer [is|are] left out (qa.empty_windows).")
        yield from (TargetExample(window.ids, self._empty_target, second=window.first) for window in taken)

    def _answer(self, row: QaRow, windows: Sequence[QuestionWindow]) -> _GoldAnswer | None:
        """Return the row's gold answer. If it is not in the context or is too long, count that and return None."""
        passage = windows[0].passage
        span = self._span(row, passage)
        if not (span and (tokens := passage.write(*span))):
            self.counts.add(1, "row[|s]", "[is|are] left out, because the context does not have the answer.")
            return None
        units = passage.units_of(*span)
        max_tokens = self._config.lengths.target - self._tokenizer.target_frame.size
        if len(tokens) > max_tokens or not any(_covers(window, units) for window in windows):
            self.counts.add(
                1, "row[|s]", "[is|are] left out, because the answer is longer than lengths.target or qa.stride."
            )
            return None
        located = locate(row)
        return _GoldAnswer(span[0], units, tokens, has_given_start=located is not None and located.given is not None)

    def _span(self, row: QaRow, passage: Passage) -> tuple[int, int] | None:
        """Return the character span of the row's answer in its context, and count any correction to it."""
        if not (located := locate(row)):
            return None
        start, end, given = located
        self.counts.inform(given is None, "answer[|s]", "[has|have] no answer_start, and [was|were] looked up.")
        if given not in (None, start):
            self.counts.add(1, "answer[|s]", "had a wrong answer_start, and [was|were] moved to the nearest place.")
        if passage.split_words_at(start, end):
            treatment = (
                "[was|were] widened to whole words"
                if self._config.qa.snap_to_words
                else "[is|are] trained on unchanged"
            )
            message = f"[starts or ends|start or end] inside a word, and {treatment} (qa.snap_to_words)."
            self.counts.inform(1, "answer[|s]", message)
        return passage.snapped(start, end)


class SliceObjective(AnswerExamples, TargetObjective):
    """Teaches a model with a decoder to write the answer that a window holds, or nothing if it holds none."""

    _config: QaConfig

    def __init__(self, generator: Generator, config: QaConfig) -> None:
        TargetObjective.__init__(self, generator, config)
        AnswerExamples.__init__(self, generator, config, self.counts)

    def written_tokens(self, examples: Sequence[TargetExample]) -> set[int]:
        """Return the tokens that cannot be copied from the source.

        These are the special tokens around an answer, and the partial tokens at which an answer starts or ends.
        """
        return set(self._tokenizer.target_frame.around([])).union(
            *({*example.target} - {*example.source} for example in examples)
        )

    def length(self, example: TargetExample) -> int:
        """Return the length without the answer. Otherwise a batch would hold only long answers or only short ones."""
        return len(example.source)

    def weight(self, example: TargetExample) -> int:
        """Return 1 for any example: a long answer, like a short one, teaches only where it starts and ends."""
        return 1

    @property
    def _empty_target(self) -> list[int]:
        return self._tokenizer.target_frame.around([])

    def _example(self, window: QuestionWindow, answer: _GoldAnswer) -> TargetExample:
        """Return a window's example. If the answer's text occurs more than once, it also teaches which is meant."""
        frame = self._tokenizer.target_frame
        example = TargetExample(window.ids, frame.around(answer.tokens))
        if not (self._config.qa.places and answer.has_given_start):
            return example
        starts = sorted({answer.start, *(start for start, _ in window.passage.slices_of(answer.tokens, window.units))})
        if len(starts) == 1:
            return example
        found = locators(self._generator.traits.first_place, window, answer.tokens, starts, frame.after[0])
        read, written = found[starts.index(answer.start)]
        located = [*frame.before, *read, *written]
        return example._replace(target=located) if read else example._replace(other=located)


class EdgeObjective(AnswerExamples, HeadObjective):
    """Teaches an encoder's head the answer's first and last token. The window's first token stands for no answer."""

    _config: QaConfig

    def __init__(self, generator: Generator, config: QaConfig) -> None:
        HeadObjective.__init__(self, generator, config)
        AnswerExamples.__init__(self, generator, config, self.counts)

    @property
    def _empty_target(self) -> list[int]:
        return [0, 0]

    def _example(self, window: QuestionWindow, answer: _GoldAnswer) -> TargetExample:
        edges = window.unit_edges()
        first = edges[answer.units[0] - window.units.start, 0]
        last = edges[answer.units[-1] - window.units.start, 1]
        return TargetExample(window.ids, [int(first), int(last)], second=window.first)


def _covers(window: QuestionWindow, units: range) -> bool:
    """Return whether a window holds all of these units."""
    return window.units.start <= units.start and units.stop <= window.units.stop
