"""The recognizer's examples and loss, as an objective."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gen.models.coverage import Coverage
from gen.tasks.base import Split
from gen.tasks.ner.config import NerConfig
from gen.tasks.ner.rows import NerRow
from gen.types import Item, Loss
from gen.utils.console import counted, log
from templates.ner.examples import NerExample
from templates.ner.recognizer import Recognizer
from templates.ner.spans import count_overlaps, count_unreachable
from templates.text.tokens import LiteralTokenizer


class TemplateObjective:
    example_type = NerExample

    def __init__(self, recognizer: Recognizer, tokenizer: LiteralTokenizer, config: NerConfig) -> None:
        self._recognizer, self._tokenizer, self._config = recognizer, tokenizer, config

    def examples(self, items: Sequence[Item[NerRow]], split: Split) -> Iterator[NerExample]:
        labels, coverage, found, counts = self._config.ner.labels, Coverage(), Counter[str](), Counter[str]()
        for item in items:
            text, gold_spans = item.row.text, item.row.gold_spans()
            examples = self._recognizer.lessons(text, [span for span in gold_spans if span.label in labels])
            coverage.add([text])
            found.update(span.label for span in gold_spans)
            unreachable = count_unreachable(text, gold_spans, self._config.language, self._config.ner.max_words)
            counts.update(unreachable, sentences=len(examples), overlaps=count_overlaps(gold_spans))
            yield from examples
        if split == "train":
            words = [*labels.values(), *(each.entity + each.none for each in self._config.ner.templates)]
            coverage.add((), (text.replace("{", "").replace("}", "") for text in words))
            coverage.check(self._tokenizer, self._config.model)
            log.info("Labels: " + ", ".join(f"{label} ({word})" for label, word in labels.items()))
        if unknown := sorted(found.keys() - labels.keys()):
            log.warning(f"{split}: no training row has the labels {', '.join(unknown)}, so they cannot be found.")
        log.info(
            f"{split}: {counted(found.total(), 'entit[y|ies]')} in {counted(len(items), 'row[|s]')}, read as "
            f"{counted(counts['sentences'], 'sentence[|s]')}."
        )
        self._warn_of_limits(counts, split)

    def written_tokens(self, examples: Sequence[NerExample]) -> set[int]:
        return self._recognizer.template_tokens()

    def source_ids(self, example: NerExample) -> list[int]:
        return self._tokenizer.source_frame.around(example.window.ids())

    def length(self, example: NerExample) -> int:
        return len(example.window.ids())

    def weight(self, example: NerExample) -> int:
        return 1

    def loss(self, examples: Sequence[NerExample]) -> Loss:
        return self._recognizer.loss(examples) * len(examples)

    def _warn_of_limits(self, counts: Counter[str], split: Split) -> None:
        ner = self._config.ner
        off_boundary, too_long, overlaps = counts["off_word_boundary"], counts["over_max_words"], counts["overlaps"]
        if off_boundary or too_long:
            log.warning(
                f"{split}: {counted(off_boundary, 'entit[y starts or ends|ies start or end]')} inside a word, and "
                f"{counted(too_long, '[is|are]')} longer than ner.max_words={ner.max_words}. Such entities cannot be "
                "learned or found, and count as missed."
            )
        if overlaps and not ner.nested:
            overlap = counted(overlaps, "entit[y overlaps|ies overlap]")
            log.warning(f"{split}: {overlap} the one before. To find both, set ner.nested=true.")
