"""Scores labels with an encoder: each label's score is the cosine of its vector with the text's embedding."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from gen.decoding.generator import Generator, Job
from gen.models.coverage import Coverage
from gen.models.label_vectors import LabelVectors, unit_length
from gen.models.tokenization import Encoded
from gen.tasks.base import Split
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.rows import LabelledRow
from gen.tasks.classify.scorer import LabelScorer, ModelScores, RowInput, all_windows, mean_by_row
from gen.tasks.classify.windows import TextPart
from gen.tasks.objectives import HeadObjective
from gen.types import HeadExample, HeadInput, Item, Loss, Prompt
from gen.utils.console import counted, log
from gen.utils.sequences import in_chunks
from templates.ner.window_spans import UNTAUGHT

_ITEMS_AT_ONCE = 1024


class VectorScorer(LabelScorer):
    """Scores all labels in one pass of the encoder. A long text's embedding is the mean of all its windows' states."""

    def __init__(self, generator: Generator, config: ClassifyConfig) -> None:
        self._separator = list(generator.traits.pair_separator or ())
        self._labels = list(config.classify.labels)
        super().__init__(generator, config, len(self._separator))

    def objective(self) -> "LabelObjective":
        return LabelObjective(self._generator, self._config, self)

    def scores(self, inputs: Sequence[RowInput], job: Job) -> ModelScores:
        vectors = self._vectors(self._generator.label_vectors)
        embeddings = self.embeddings(inputs, job)
        return ModelScores(vectors.logits(embeddings), unit_length(embeddings) @ unit_length(vectors.mean))

    def embeddings(self, inputs: Sequence[RowInput], job: Job) -> np.ndarray:
        """Return (rows, width)."""
        return mean_by_row(self._generator.embed(*all_windows(inputs, job)), inputs)

    def start(self, embeddings: np.ndarray) -> LabelVectors:
        """Return the vectors to start from: those that the model has, and the labels' words for the others."""
        stored = self._generator.label_vectors
        if len(embeddings) and not stored.mean.any():  # the model has never been fitted
            stored = LabelVectors([], stored.vectors[:0], embeddings.mean(axis=0))
        biases = np.zeros(len(self._labels)) if self._config.classify.multi_label else None
        return stored.for_labels(self._labels, self._word_embeddings())._replace(biases=biases)

    def _encode(self, parts: Sequence[tuple[Item[Any], TextPart]], job: Job) -> list[Encoded]:
        firsts = self._generator.encode([Prompt(f"{self._question} {part.text}") for _, part in parts], job)
        if not self._config.has_pairs:
            return firsts
        seconds = self._generator.encoder.prompts([Prompt(part.pair) for _, part in parts])
        return list(map(self._joined, firsts, seconds))

    def _joined(self, first: Encoded, second: Encoded) -> Encoded:
        """Return two inputs as one, with the separator that the encoder was pretrained with between them."""
        frame = self._generator.encoder.literal.source_frame
        first_ids, second_ids = (
            side.ids[len(frame.before) : len(side.ids) - len(frame.after)] for side in (first, second)
        )
        ids = [*first_ids, *self._separator, *second_ids]
        room = self._config.lengths.source - frame.size
        separator = "".join(map(self._generator.token_text, self._separator))
        return Encoded(frame.around(ids[:room]), f"{first.text} {separator} {second.text}", len(ids) > room)

    def _vectors(self, stored: LabelVectors) -> LabelVectors:
        if list(stored.labels) == self._labels:
            return stored
        return stored.for_labels(self._labels, self._generator.once(VectorScorer, self._word_embeddings))

    def _word_embeddings(self) -> np.ndarray:
        prompts = [Prompt(self._config.classify.word(label)) for label in self._labels]
        return self._generator.embed(self._generator.encode(prompts, Job()), Job())


class LabelExample(NamedTuple):
    """The tokens of each window of a row, and the indexes of its labels."""

    windows: list[list[int]]
    labels: list[int]


class LabelObjective(HeadObjective):
    """Teaches the encoder and the label vectors together."""

    example_type = LabelExample
    _config: ClassifyConfig

    def __init__(self, generator: Generator, config: ClassifyConfig, scorer: VectorScorer) -> None:
        super().__init__(generator, config)
        self._scorer = scorer

    def examples(self, items: Sequence[Item[LabelledRow]], split: Split) -> Iterator[LabelExample]:
        settings = self._config.classify
        indexes = settings.label_indexes()
        coverage = Coverage()
        seen = Counter[str]()
        for chunk in in_chunks(items, _ITEMS_AT_ONCE):
            inputs = self._scorer.inputs(chunk, Job())
            coverage.add(window.text for row in inputs for window in row.windows)
            for item, row in zip(chunk, inputs, strict=True):
                seen.update(truncated=row.was_truncated, split=len(row.windows) > 1)
                # A dev row may have a label that no training row has.
                labels = [indexes[label] for label in item.row.gold_labels() if label in indexes]
                if labels or settings.multi_label:
                    yield LabelExample([window.ids for window in row.windows], labels)
        if split == "train":
            coverage.check(self._generator.encoder.literal, self._config.model)
        windows = f"; {counted(seen['split'], '[is|are]')} read in several windows" if seen["split"] else ""
        log.info(
            f"{split}: {counted(len(items), 'example[|s]')}{windows}; truncated "
            f"{counted(seen['truncated'], 'source[|s]')} (lengths.source={self._config.lengths.source})."
        )

    def source_ids(self, example: LabelExample) -> list[int]:
        return list(chain(*example.windows))

    def loss(self, examples: Sequence[LabelExample]) -> Loss:
        """Give the head each window as a row. Only the last window of a text has the text's target."""
        settings = self._config.classify
        rows = []
        for windows, labels in examples:
            target = np.bincount(labels, minlength=len(settings.labels)) if settings.multi_label else np.array(labels)
            rows += [HeadExample(HeadInput(ids), np.full_like(target, UNTAUGHT)) for ids in windows[:-1]]
            rows.append(HeadExample(HeadInput(windows[-1]), target))
        return self._generator.head_loss(rows, self.noise)
