"""Rows to the recognizer's lessons."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from torch import Tensor
from transformers import PreTrainedModel

from gen.console import counted, log
from gen.coverage import Coverage
from gen.tasks.base import Item
from gen.tasks.ner.config import NerConfig
from gen.tasks.ner.rows import Row
from gen.training.objective import Split
from templates.entities import Mark
from templates.lessons import Lesson
from templates.reach import count_unreachable
from templates.recognizer import Recognizer
from templates.tokens import LiteralTokenizer


class TemplateObjective:
    example_type = Lesson

    def __init__(self, recognizer: Recognizer, tokenizer: LiteralTokenizer, config: NerConfig) -> None:
        self._recognizer, self._tokenizer, self._config = recognizer, tokenizer, config

    def examples(self, items: Sequence[Item[Row]], split: Split) -> Iterator[Lesson]:
        labels, coverage, found, counts = self._config.ner.labels, Coverage(), Counter[str](), Counter[str]()
        for item in items:
            text, marks = item.row.text, item.row.marks()
            lessons = self._recognizer.lessons(text, [mark for mark in marks if mark.label in labels])
            coverage.add([text])
            found.update(mark.label for mark in marks)
            counts.update(self._beyond_limits(text, marks), sentences=len(lessons))
            yield from lessons
        if split == "train":
            wording = [*labels.values(), *(each.entity + each.none for each in self._config.ner.templates)]
            coverage.add((), (text.replace("{", "").replace("}", "") for text in wording))
            coverage.check(self._tokenizer, self._config.model)
            log.info("Labels: " + ", ".join(f"{label} ({word})" for label, word in labels.items()))
        if unknown := sorted(found.keys() - labels.keys()):
            log.warning(f"{split}: no training row has the labels {', '.join(unknown)}, so they cannot be found.")
        log.info(
            f"{split}: {counted(found.total(), 'entit[y|ies]')} in {counted(len(items), 'row[|s]')}, read as "
            f"{counted(counts['sentences'], 'sentence[|s]')}."
        )
        self._warn_of_limits(counts, split)

    def written_tokens(self, examples: Sequence[Lesson]) -> set[int]:
        return self._recognizer.template_tokens()

    def source_ids(self, example: Lesson) -> list[int]:
        return self._tokenizer.source_frame.around(example.window.ids())

    def length(self, example: Lesson) -> int:
        return len(example.window.ids())

    def weight(self, example: Lesson) -> int:
        return 1

    def loss(self, model: PreTrainedModel, examples: Sequence[Lesson]) -> Tensor:
        return self._recognizer.loss(examples) * len(examples)

    def _beyond_limits(self, text: str, marks: Sequence[Mark]) -> dict[str, int]:
        off_boundary, too_long = count_unreachable([(text, marks)], self._config.language, self._config.ner.max_words)
        overlaps = sum(second.start < first.end for first, second in pairwise(marks))
        return {"off_boundary": off_boundary, "too_long": too_long, "overlaps": overlaps}

    def _warn_of_limits(self, counts: Counter[str], split: Split) -> None:
        ner = self._config.ner
        off_boundary, too_long, overlaps = counts["off_boundary"], counts["too_long"], counts["overlaps"]
        if off_boundary or too_long:
            log.warning(
                f"{split}: {counted(off_boundary, 'entit[y starts or ends|ies start or end]')} inside a word, and "
                f"{counted(too_long, '[is|are]')} longer than ner.max_words={ner.max_words}. Such entities cannot be "
                "learned or found, and count as missed."
            )
        if overlaps and not ner.nested:
            overlap = counted(overlaps, "entit[y overlaps|ies overlap]")
            log.warning(f"{split}: {overlap} the one before. To find both, set ner.nested=true.")
