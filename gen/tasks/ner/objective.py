"""Turns annotated texts into training examples, for templates or for an encoder's head."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gen.decoding.generator import Generator
from gen.models.coverage import Coverage
from gen.tasks.base import Split
from gen.tasks.ner.config import NerConfig
from gen.tasks.ner.rows import NerRow
from gen.tasks.ner.span_scorer import SpanFinder
from gen.tasks.objectives import HeadObjective
from gen.types import HeadExample, Item, Loss
from gen.utils.console import counted, log
from templates.ner.examples import NerExample
from templates.ner.finder import TemplateFinder
from templates.ner.recognizer import Recognizer
from templates.ner.spans import count_overlaps, count_unreachable


class WindowExamples:
    """Makes an example of each window of a text, and reports the entities that cannot be learned."""

    example_type = NerExample

    def __init__(self, finder: TemplateFinder | SpanFinder, generator: Generator, config: NerConfig) -> None:
        self._lessons = finder.lessons
        self._tokenizer = generator.encoder.literal
        self._config = config

    def examples(self, items: Sequence[Item[NerRow]], split: Split) -> Iterator[NerExample]:
        config = self._config
        labels = config.ner.labels
        coverage = Coverage()
        found = Counter[str]()
        counts = Counter[str]()
        for item in items:
            text = item.row.text
            gold_spans = item.row.gold_spans()
            examples = self._lessons(text, [span for span in gold_spans if span.label in labels])
            coverage.add([text])
            found.update(span.label for span in gold_spans)
            unreachable = count_unreachable(text, gold_spans, config.language, config.ner.max_words)
            counts.update(unreachable, sentences=len(examples), overlaps=count_overlaps(gold_spans))
            yield from examples
        if split == "train":
            coverage.add((), self._written_texts())
            coverage.check(self._tokenizer, config.model)
            log.info("Labels: " + ", ".join(f"{label} ({word})" for label, word in labels.items()))
        if unknown := sorted(found.keys() - labels.keys()):
            log.warning(f"{split}: no training row has the labels {', '.join(unknown)}, so they cannot be found.")
        log.info(
            f"{split}: {counted(found.total(), 'entit[y|ies]')} in {counted(len(items), 'row[|s]')}, read as "
            f"{counted(counts['sentences'], 'sentence[|s]')}."
        )
        self._warn_of_limits(counts, split)

    def source_ids(self, example: NerExample) -> list[int]:
        return self._tokenizer.source_frame.around(example.window.ids())

    def _written_texts(self) -> list[str]:
        """Return the texts that the model must be able to write."""
        return []

    def _warn_of_limits(self, counts: Counter[str], split: Split) -> None:
        ner = self._config.ner
        off_boundary = counts["off_word_boundary"]
        too_long = counts["over_max_words"]
        if off_boundary or too_long:
            log.warning(
                f"{split}: {counted(off_boundary, 'entit[y starts or ends|ies start or end]')} inside a word, and "
                f"{counted(too_long, '[is|are]')} longer than ner.max_words={ner.max_words}. Such entities cannot be "
                "learned or found, and count as missed."
            )
        if counts["overlaps"] and not ner.nested:
            overlap = counted(counts["overlaps"], "entit[y overlaps|ies overlap]")
            log.warning(f"{split}: {overlap} the one before. To find both, set ner.nested=true.")


class TemplateObjective(WindowExamples):
    """Teaches a model with a decoder to choose among the templates of a window's spans."""

    def __init__(self, recognizer: TemplateFinder, generator: Generator, config: NerConfig) -> None:
        super().__init__(recognizer, generator, config)
        assert isinstance(recognizer, Recognizer)  # a model in training runs in torch
        self._recognizer = recognizer

    def written_tokens(self, examples: Sequence[NerExample]) -> set[int]:
        return self._recognizer.template_tokens()

    def length(self, example: NerExample) -> int:
        return len(example.window.ids())

    def weight(self, example: NerExample) -> int:
        return 1

    def loss(self, examples: Sequence[NerExample]) -> Loss:
        return self._recognizer.loss(examples) * len(examples)

    def _written_texts(self) -> list[str]:
        settings = self._config.ner
        texts = [*settings.labels.values(), *(templates.entity + templates.none for templates in settings.templates)]
        return [text.replace("{", "").replace("}", "") for text in texts]


class SpanObjective(WindowExamples, HeadObjective):
    """Teaches an encoder's head the label of every span of a window."""

    _config: NerConfig

    def __init__(self, finder: SpanFinder, generator: Generator, config: NerConfig) -> None:
        HeadObjective.__init__(self, generator, config)
        WindowExamples.__init__(self, finder, generator, config)
        self._finder = finder
        self.noise = config.ner.unmarked

    def head_example(self, example: NerExample) -> HeadExample:
        return self._finder.head_example(example)
