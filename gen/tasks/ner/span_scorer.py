"""Finds entities with an encoder's head, which scores every span and label of a window in one pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gen.decoding.generator import Generator, Job
from gen.errors import GenError
from gen.tasks.ner.config import NerConfig
from gen.types import HeadExample, HeadInput
from gen.utils.sequences import in_chunks
from templates.ner.dictionary import KNOWN_LABEL, Dictionary
from templates.ner.examples import NerExample, examples_of, unlabelled_examples
from templates.ner.spans import Entity, LabelledSpan, VotedSpan, select
from templates.ner.window_spans import WindowSpans
from templates.text.windows import SMALLEST_WINDOW, Splitter

_WINDOWS_AT_ONCE = 2048


class SpanFinder:
    """Turns texts into windows with their candidate spans, and the head's scores into entities."""

    def __init__(self, generator: Generator, config: NerConfig, dictionary: Iterable[tuple[str, str]]) -> None:
        self._generator = generator
        self._settings = config.ner
        self._dictionary = Dictionary(dictionary)
        self._labels = generator.head_labels
        if untrained := [label for label in config.ner.labels if label not in self._labels]:
            raise GenError(
                f"ner.labels: the run has not learned the label {untrained[0]}. To add it, train on from this run "
                "with rows that have it."
            )
        tokenizer = generator.encoder.literal
        self._frame = tokenizer.source_frame
        size = config.lengths.source - self._frame.size
        if size < SMALLEST_WINDOW:
            raise GenError(f"lengths.source: a window would hold only {size} tokens. Raise it.")
        self._splitter = Splitter(
            tokenizer,
            config.language,
            size,
            config.ner.max_words,
            joins_sentences=bool(config.ner.context),
            line_break=generator.traits.ends[0] if config.ner.line_breaks else None,
            keeps_added_spaces=False,
            before_batch=generator.pause,
        )

    def lessons(self, text: str, entities: Sequence[LabelledSpan]) -> list[NerExample]:
        """Return an example for each window of a text."""
        return list(examples_of(self._splitter, text, entities, list(self._dictionary.hits(text))))

    def head_example(self, example: NerExample) -> HeadExample:
        """Return a window with the target of each candidate."""
        spans = WindowSpans(example, self._settings.max_words)
        return HeadExample(self._input(example, spans), spans.targets(example.gold_spans, self._labels))

    def find(self, texts: Sequence[str]) -> list[list[Entity]]:
        """Return the entities of each text, in the order in which they appear."""
        windows = list(unlabelled_examples(self._splitter, texts, self._dictionary))
        found: list[list[VotedSpan]] = [[] for _ in texts]
        for chunk in in_chunks(windows, _WINDOWS_AT_ONCE):
            candidates = [WindowSpans(example, self._settings.max_words) for _, example in chunk]
            inputs = list(map(self._input, (example for _, example in chunk), candidates))
            scores = self._generator.head_scores(inputs, Job())
            for (row, example), spans, log_probs in zip(chunk, candidates, scores, strict=True):
                found[row] += self._likely(example, spans, log_probs)
        return [select(text, spans, self._settings.nested) for text, spans in zip(texts, found, strict=True)]

    def _input(self, example: NerExample, spans: WindowSpans) -> HeadInput:
        return HeadInput(self._frame.around(example.window.ids()), spans=spans.tokens(len(self._frame.before)))

    def _likely(self, example: NerExample, spans: WindowSpans, log_probs: np.ndarray) -> Iterator[VotedSpan]:
        """Yield the spans whose probability of being an entity is above the threshold, each with its best label."""
        probabilities = np.exp(log_probs.astype(float))
        of_names = defaultdict[int, list[str]](list)
        for name in example.known:
            for index in np.flatnonzero(spans.equal_to(name)).tolist():
                of_names[index].append(name.label)
        # The dictionary gives a name's edges, so the model only judges whether its parts are entities.
        judged = {index: spans.by_parts(index, probabilities) for index in of_names}
        for index, labels in of_names.items():
            odds = judged[index] * [KNOWN_LABEL if label in labels else 1 for label in self._labels]
            probabilities[index] = odds / (odds.sum() + (1 - judged[index].sum()) / KNOWN_LABEL)
        is_likely = probabilities.sum(axis=1) > self._settings.threshold
        for index in () if self._settings.nested else of_names:
            if is_likely[index]:  # a name takes the place of its parts
                is_likely[spans.within(index)] = False
                is_likely[index] = True
        words = example.window.words
        (indexes,) = is_likely.nonzero()
        for (first, last), by_label in zip(spans.words[indexes].tolist(), probabilities[indexes].tolist(), strict=True):
            score = max(by_label)
            yield VotedSpan(1, score, words[first].start, words[last].end, self._labels[by_label.index(score)])
