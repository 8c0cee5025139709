"""Rows to windows, each with the slice that is to be written for it, or with nothing."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from gen.decoding.generator import Generator
from gen.models.coverage import Coverage
from gen.tasks.base import Split
from gen.tasks.objectives import TargetObjective
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.passage import Passage
from gen.tasks.qa.places import locators
from gen.tasks.qa.rows import QaRow, locate
from gen.tasks.qa.windows import QuestionWindow, Windower
from gen.types import Item, TargetExample
from gen.utils.console import counted, log


class _Gold(NamedTuple):
    start: int
    units: range
    tokens: list[int]
    is_placed: bool  # by the row, and not looked up


class SliceObjective(TargetObjective):
    _config: QaConfig

    def __init__(self, generator: Generator, config: QaConfig) -> None:
        super().__init__(generator, config)
        self._windower, self._tokenizer = Windower(generator, config, self.counts), generator.encoder.literal

    def examples(self, items: Sequence[Item[QaRow]], split: Split) -> Iterator[TargetExample]:
        nothing, rng, coverage = self._tokenizer.target_frame.around([]), Random(self._config.seed), Coverage()
        windows = empty = 0
        for item in items:
            coverage.add([item.row.question, item.row.context])
            for example in self._examples_of(item.row, rng):
                windows, empty = windows + 1, empty + (example.target == nothing)
                yield example
        if split == "train":
            coverage.check(self._tokenizer, self._config.model)
        log.info(
            f"{split}: {counted(len(items), 'row[ gives|s give]')} {counted(windows, 'window[|s]')}, {empty:,} of them "
            "with no answer."
        )
        self.counts.report()

    def written_tokens(self, examples: Sequence[TargetExample]) -> set[int]:
        """An answer is copied, but for its frame and the part of a token at which it starts or ends."""
        return set(self._tokenizer.target_frame.around([])).union(
            *({*example.target} - {*example.source} for example in examples)
        )

    def length(self, example: TargetExample) -> int:
        """Without the answer, or a batch would hold only long ones or only short ones."""
        return len(example.source)

    def weight(self, example: TargetExample) -> int:
        """A long answer has no more to learn than a short one: where it starts, and where it ends."""
        return 1

    def _examples_of(self, row: QaRow, rng: Random) -> Iterator[TargetExample]:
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
            yield from (self._example(window, answer) for window in windows if _holds(window, answer.units))
            # One with a part of the answer, or with its text at another place, is neither right nor empty.
            units = answer.units
            apart = (each for each in windows if each.units.stop <= units.start or units.stop <= each.units.start)
            empty = [each for each in apart if not locate(row.model_copy(update={"context": each.context}))]
        taken = rng.sample(empty, min(len(empty), max(self._config.qa.empty_windows, not row.answers)))
        left_out = len(empty) - len(taken)
        self.counts.inform(left_out, "more window[|s]", "with no answer [is|are] left out (qa.empty_windows).")
        yield from (TargetExample(window.ids, self._tokenizer.target_frame.around([])) for window in taken)

    def _example(self, window: QuestionWindow, answer: _Gold) -> TargetExample:
        frame = self._tokenizer.target_frame
        example = TargetExample(window.ids, frame.around(answer.tokens))
        if not (self._config.qa.places and answer.is_placed):
            return example
        starts = sorted({answer.start, *(start for start, _ in window.passage.slices_of(answer.tokens, window.units))})
        if len(starts) == 1:
            return example
        found = locators(self._generator.traits.first_place, window, answer.tokens, starts, frame.after[0])
        read, written = found[starts.index(answer.start)]
        located = [*frame.before, *read, *written]
        return example._replace(target=located) if read else example._replace(other=located)

    def _answer(self, row: QaRow, windows: Sequence[QuestionWindow]) -> _Gold | None:
        passage = windows[0].passage
        if not ((place := self._place(row, passage)) and (tokens := passage.write(*place))):
            self.counts.add(1, "row[|s]", "[is|are] left out, because the context does not have the answer.")
            return None
        units, room = passage.units_of(*place), self._config.lengths.target - self._tokenizer.target_frame.size
        if len(tokens) > room or not any(_holds(window, units) for window in windows):
            self.counts.add(
                1, "row[|s]", "[is|are] left out, because the answer is longer than lengths.target or qa.stride."
            )
            return None
        return _Gold(
            place[0], units, tokens, is_placed=(located := locate(row)) is not None and located.given is not None
        )

    def _place(self, row: QaRow, passage: Passage) -> tuple[int, int] | None:
        if not (located := locate(row)):
            return None
        start, end, given = located
        self.counts.inform(given is None, "answer[|s]", "[has|have] no answer_start, and [was|were] looked up.")
        if given not in (None, start):
            self.counts.add(1, "answer[|s]", "had a wrong answer_start, and [was|were] moved to the nearest place.")
        if passage.split_words_at(start, end):
            fate = (
                "[was|were] widened to whole words"
                if self._config.qa.snap_to_words
                else "[is|are] trained on unchanged"
            )
            words = f"[starts or ends|start or end] inside a word, and {fate} (qa.snap_to_words)."
            self.counts.inform(1, "answer[|s]", words)
        return passage.snapped(start, end)


def _holds(window: QuestionWindow, units: range) -> bool:
    return window.units.start <= units.start and units.stop <= window.units.stop
