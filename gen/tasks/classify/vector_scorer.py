"""Scores labels with an encoder: each label's score is the cosine of its vector with the text's embedding."""

from collections.abc import Iterator, Sequence

import numpy as np

from gen.decoding.generator import Generator, Job
from gen.models.coverage import Coverage
from gen.models.label_vectors import LabelVectors
from gen.models.tokenization import Encoded
from gen.tasks.base import Split
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.rows import ClassifyRow
from gen.tasks.objectives import HeadObjective
from gen.types import Item, Prompt, TargetExample
from gen.utils.console import counted, log
from gen.utils.sequences import in_chunks

_ITEMS_AT_ONCE = 1024


class VectorScorer:
    """Scores all labels in one pass of the encoder."""

    def __init__(self, generator: Generator, config: ClassifyConfig) -> None:
        self._generator = generator
        self._config = config
        self._labels = list(config.classify.labels)

    def objective(self) -> "LabelObjective":
        return LabelObjective(self._generator, self._config, self)

    def prompt(self, item: Item[ClassifyRow]) -> Prompt:
        return Prompt(f"{self._config.classify.question or ''} {item.row.text}")

    def scores(self, inputs: Sequence[Encoded], job: Job) -> np.ndarray:
        """Return (inputs, labels)."""
        return self._vectors(self._generator.label_vectors).logits(self._generator.embed(inputs, job))

    def start(self, embeddings: np.ndarray) -> LabelVectors:
        """Return the vectors to start from: those that the model has, and the labels' words for the others."""
        stored = self._generator.label_vectors
        if len(embeddings) and not stored.mean.any():  # the model has never been fitted
            stored = LabelVectors([], stored.vectors[:0], embeddings.mean(axis=0))
        return stored.for_labels(self._labels, self._word_embeddings())

    def _vectors(self, stored: LabelVectors) -> LabelVectors:
        if list(stored.labels) == self._labels:
            return stored
        return stored.for_labels(self._labels, self._generator.once(VectorScorer, self._word_embeddings))

    def _word_embeddings(self) -> np.ndarray:
        prompts = [Prompt(self._config.classify.word(label)) for label in self._labels]
        return self._generator.embed(self._generator.encode(prompts, Job()), Job())


class LabelObjective(HeadObjective):
    """Teaches the encoder and the label vectors together. An example's target is the index of its label."""

    _config: ClassifyConfig

    def __init__(self, generator: Generator, config: ClassifyConfig, scorer: VectorScorer) -> None:
        super().__init__(generator, config)
        self._scorer = scorer

    def examples(self, items: Sequence[Item[ClassifyRow]], split: Split) -> Iterator[TargetExample]:
        indexes = self._config.classify.label_indexes()
        encoder = self._generator.encoder
        coverage = Coverage()
        truncated = 0
        for chunk in in_chunks(items, _ITEMS_AT_ONCE):
            sources = encoder.prompts(list(map(self._scorer.prompt, chunk)))
            coverage.add(source.text for source in sources)
            truncated += sum(source.was_truncated for source in sources)
            for item, source in zip(chunk, sources, strict=True):
                if item.row.label in indexes:  # a dev row may have a label that no training row has
                    yield TargetExample(source.ids, [indexes[item.row.label]])
        if split == "train":
            coverage.check(encoder.literal, self._config.model)
        log.info(
            f"{split}: {counted(len(items), 'example[|s]')}; truncated {counted(truncated, 'source[|s]')} "
            f"(lengths.source={self._config.lengths.source})."
        )
