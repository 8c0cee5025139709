"""Finds entities with an encoder's head, which scores every span and label of a window in one pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gen.decoding.generator import Generator, Job
from gen.errors import GenError
from gen.tasks.ner.config import NerConfig
from gen.tasks.window_spans import WindowSpans
from gen.types import UNTAUGHT, HeadExample, HeadInput
from gen.utils.sequences import in_chunks
from templates.ner.dictionary import Dictionary
from templates.ner.examples import NerExample, examples_of
from templates.ner.search import KNOWN_LABEL
from templates.ner.spans import Entity, LabelledSpan, VotedSpan, select
from templates.text.windows import SMALLEST_WINDOW, Splitter

_WINDOWS_AT_ONCE = 512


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
        self._targets = {label: 1 + index for index, label in enumerate(self._labels)}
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
            before_sentence=generator.pause,
        )

    def lessons(self, text: str, entities: Sequence[LabelledSpan]) -> list[NerExample]:
        """Return an example for each window of a text."""
        return list(examples_of(self._splitter, text, entities, list(self._dictionary.hits(text))))

    def head_example(self, example: NerExample) -> HeadExample:
        """Return a window with the target of each candidate."""
        spans = WindowSpans(example, self._settings.max_words)
        targets = np.zeros(len(spans.words), dtype=int)
        matches = [spans.equal_to(gold) for gold in example.gold_spans]
        for gold, is_equal in zip(example.gold_spans, matches, strict=True):
            if not is_equal.any():  # a part of an entity that cannot be found is neither right nor wrong
                targets[spans.overlapping(gold)] = UNTAUGHT
        for gold, is_equal in zip(example.gold_spans, matches, strict=True):
            targets[is_equal] = self._targets[gold.label]
        return HeadExample(self._input(example, spans), targets)

    def find(self, texts: Sequence[str]) -> list[list[Entity]]:
        """Return the entities of each text, in the order in which they appear."""
        windows = [(row, example) for row, text in enumerate(texts) for example in self.lessons(text, ())]
        found: list[list[VotedSpan]] = [[] for _ in texts]
        for chunk in in_chunks(windows, _WINDOWS_AT_ONCE):
            candidates = [WindowSpans(example, self._settings.max_words) for _, example in chunk]
            inputs = list(map(self._input, (example for _, example in chunk), candidates))
            scores = self._generator.head_scores(inputs, Job())
            for (row, example), spans, log_probs in zip(chunk, candidates, scores, strict=True):
                found[row] += self._likely(spans, log_probs, example.known)
        return [select(text, spans, self._settings.nested) for text, spans in zip(texts, found, strict=True)]

    def _input(self, example: NerExample, spans: WindowSpans) -> HeadInput:
        return HeadInput(self._frame.around(example.window.ids()), spans=spans.tokens(len(self._frame.before)))

    def _likely(self, spans: WindowSpans, log_probs: np.ndarray, known: Sequence[LabelledSpan]) -> Iterator[VotedSpan]:
        """Yield the spans whose probability of being an entity is above the threshold, each with its best label."""
        probabilities = np.exp(log_probs.astype(float))
        of_names = defaultdict[int, list[str]](list)
        for name in known:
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
        for index in np.flatnonzero(is_likely).tolist():
            start, end = spans.offsets[index].tolist()
            best = probabilities[index].argmax()
            yield VotedSpan(1, float(probabilities[index, best]), start, end, self._labels[best])
