"""Rows to the recognizer's lessons."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor
from transformers import PreTrainedModel

from gen.console import log
from gen.tasks.base import Item
from gen.tasks.ner.config import NerConfig
from gen.tasks.ner.rows import Row
from gen.training.coverage import check_coverage
from gen.training.objective import Split
from templates.entities import Mark
from templates.lessons import Lesson
from templates.reach import count_unreachable
from templates.recognizer import Recognizer
from templates.tokens import LiteralTokenizer, one_line


class TemplateObjective:
    def __init__(self, recognizer: Recognizer, tokenizer: LiteralTokenizer, config: NerConfig) -> None:
        self._recognizer, self._tokenizer, self._config = recognizer, tokenizer, config

    def examples(self, items: Sequence[Item[Row]], split: Split) -> list[Lesson]:
        config, labels = self._config, self._config.ner.labels
        texts = [(item.row.text, item.row.marks()) for item in items]
        if split == "train":
            wording = [*labels.values(), *(each.entity + each.none for each in config.ner.templates)]
            written = (one_line(text.replace("{", "").replace("}", "")) for text in wording)
            check_coverage(self._tokenizer, config.model, (one_line(text) for text, _ in texts), written)
            log.info("Labels: " + ", ".join(f"{label} ({word})" for label, word in labels.items()))
        if unknown := sorted({mark.label for _, marks in texts for mark in marks} - labels.keys()):
            log.warning(f"{split}: no training row has the labels {', '.join(unknown)}, so they cannot be found.")
        lessons = [
            lesson
            for text, marks in texts
            for lesson in self._recognizer.lessons(text, [mark for mark in marks if mark.label in labels])
        ]
        entities = sum(len(marks) for _, marks in texts)
        log.info(f"{split}: {entities:,} entities in {len(texts):,} rows, read as {len(lessons):,} sentences.")
        self._warn_of_limits(texts, split)
        return lessons

    def written_tokens(self, examples: Sequence[Lesson]) -> set[int]:
        return self._recognizer.template_tokens()

    def length(self, example: Lesson) -> int:
        return len(example.window.ids())

    def weight(self, example: Lesson) -> int:
        return 1

    def loss(self, model: PreTrainedModel, examples: Sequence[Lesson]) -> Tensor:
        return self._recognizer.loss(examples) * len(examples)

    def _warn_of_limits(self, texts: Sequence[tuple[str, Sequence[Mark]]], split: Split) -> None:
        ner = self._config.ner
        off_boundary, too_long = count_unreachable(texts, self._config.language, ner.max_words)
        if off_boundary or too_long:
            log.warning(
                f"{split}: {off_boundary:,} entities start or end inside a word, and {too_long:,} are longer than "
                f"ner.max_words={ner.max_words}. They cannot be learned or found, and count as missed."
            )
        overlaps = sum(second.start < first.end for _, marks in texts for first, second in pairwise(marks))
        if overlaps and not ner.nested:
            log.warning(f"{split}: {overlaps:,} entities overlap the one before. To find both, set ner.nested=true.")
