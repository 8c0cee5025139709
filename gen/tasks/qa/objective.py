"""Rows to windows, each with the slice that is to be written for it, or with nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random

from gen.console import counted, log
from gen.coverage import Coverage
from gen.decoding import Generator
from gen.tasks.base import Item
from gen.tasks.qa.config import QaConfig
from gen.tasks.qa.gold import locate
from gen.tasks.qa.passage import Passage
from gen.tasks.qa.rows import Row
from gen.tasks.qa.windows import Window, Windower
from gen.training.objective import Split
from gen.training.targets import Example, TargetObjective


class SliceObjective(TargetObjective):
    def __init__(self, generator: Generator, config: QaConfig) -> None:
        super().__init__(generator, config)
        self._config, self._windower, self._tokenizer = config, Windower(generator, config), generator.encoder.literal
        self._told, self._warned = Counter[str](), self._generator.cuts

    def examples(self, items: Sequence[Item[Row]], split: Split) -> Iterator[Example]:
        frame, chance, coverage = self._tokenizer.target_frame, Random(self._config.seed), Coverage()
        windows = empty = 0
        for item in items:
            coverage.add([item.row.question, item.row.context])
            for ids, answer in self._lessons(item.row, chance):
                windows, empty = windows + 1, empty + (not answer)
                yield Example(ids, frame.around(answer))
        if split == "train":
            coverage.check(self._tokenizer, self._config.model)
        log.info(
            f"{split}: {counted(len(items), 'row[ gives|s give]')} {counted(windows, 'window[|s]')}, {empty:,} of them "
            "with no answer."
        )
        for message, count in (+self._told).items():
            log.info(counted(count, message))
        self._told.clear()
        self._generator.report_cuts()

    def _lessons(self, row: Row, chance: Random) -> Iterator[tuple[list[int], list[int]]]:
        if self._config.qa.takes_whole_context(row.question):
            self._told["row[ is|s are] left out, because qa.whole_context_for answers [it|them]."] += 1
            return
        if not (windows := self._windower.windows(row)):
            self._warned["row[ has|s have] an empty context, and [is|are] left out."] += 1
            return
        empty = windows
        if row.answers:
            if not (answer := self._answer(row, windows)):
                return
            units, tokens = answer
            yield from ((window.ids, tokens) for window in windows if _holds(window, units))
            # One with a part of the answer is neither right nor empty.
            empty = [each for each in windows if each.units.stop <= units.start or units.stop <= each.units.start]
        taken = chance.sample(empty, min(len(empty), max(self._config.qa.empty_windows, not row.answers)))
        self._told["more window[|s] with no answer [is|are] left out (qa.empty_windows)."] += len(empty) - len(taken)
        yield from ((window.ids, []) for window in taken)

    def _answer(self, row: Row, windows: Sequence[Window]) -> tuple[range, list[int]] | None:
        passage = windows[0].passage
        if not ((place := self._place(row, passage)) and (tokens := passage.write(*place))):
            self._warned["row[ is|s are] left out, because the context does not have the answer."] += 1
            return None
        units, room = passage.units_of(*place), self._config.lengths.target - self._tokenizer.target_frame.size
        if len(tokens) > room or not any(_holds(window, units) for window in windows):
            self._warned["row[ is|s are] left out, for an answer longer than lengths.target or qa.stride."] += 1
            return None
        return units, tokens

    def _place(self, row: Row, passage: Passage) -> tuple[int, int] | None:
        if not (located := locate(row)):
            return None
        start, end, given = located
        self._told["answer[ has|s have] no answer_start, and [was|were] looked up."] += given is None
        if given not in (None, start):
            self._warned["answer[|s] had a wrong answer_start, and [was|were] moved to the nearest place."] += 1
        if passage.cut_words(start, end):
            fate = "[was|were] widened to whole words" if self._config.qa.snap_to_words else "[is|are] learned so"
            self._told[f"answer[ starts or ends|s start or end] inside a word, and {fate} (qa.snap_to_words)."] += 1
        return passage.snapped(start, end)


def _holds(window: Window, units: range) -> bool:
    return window.units.start <= units.start and units.stop <= window.units.stop
