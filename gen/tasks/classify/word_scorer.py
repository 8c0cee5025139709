"""Scores labels with a decoder: each label's score is the log-probability of writing its words."""

from collections.abc import Sequence

import numpy as np

from gen.decoding.generator import Generator, Job
from gen.errors import GenError
from gen.models.tokenization import Encoded
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.rows import ClassifyRow
from gen.tasks.objectives import PairObjective
from gen.types import Exchange, Item, Prompt

_PRUNED = 0.01  # the most probability that the labels which are not scored to their end may have together


class WordScorer:
    """Scores the labels' words after each text."""

    def __init__(self, generator: Generator, config: ClassifyConfig) -> None:
        self._generator = generator
        self._config = config
        self._words = list(map(config.classify.word, config.classify.labels))
        seen = dict[tuple[int, ...], str]()
        for label, target in zip(config.classify.labels, generator.encoder.targets(self._words), strict=True):
            if (other := seen.setdefault(tuple(target.ids), label)) != label:
                raise GenError(
                    f"the model cannot tell the label {label} from {other}. Give other words in classify.labels."
                )

    def objective(self) -> PairObjective:
        word = self._config.classify.word
        return PairObjective(self._generator, self._config, lambda item, _: [(self.prompt(item), word(item.row.label))])

    def prompt(self, item: Item[ClassifyRow]) -> Prompt:
        """Return the text, followed by the words of its neighbours' labels."""
        settings = self._config.classify
        words = settings.words_of(item.neighbours)
        question = settings.question or ""
        sources = [f"{question} {neighbour.source}" for neighbour in item.neighbours if item.row.examples is None]
        return Prompt(f"{question} {item.row.text}", item.row.shown(words), list(map(Exchange, sources, words)))

    def scores(self, inputs: Sequence[Encoded], job: Job) -> np.ndarray:
        """Return (inputs, labels). A label that is too unlikely to matter may have minus infinity."""
        if self._config.is_trained or self._config.retrieval.shows_rows:
            return np.array(self._generator.score(inputs, self._words, job, _PRUNED))
        priors = self._generator.once(WordScorer, self._priors)
        return np.asarray(self._generator.score(inputs, self._words, job) - priors)

    def _priors(self) -> np.ndarray:
        """Return how likely each word is for a text that says nothing: contextual calibration (Zhao et al., 2021)."""
        inputs = self._generator.encode([self.prompt(Item(ClassifyRow(text="N/A")))], Job())
        return np.array(self._generator.score(inputs, self._words, Job()))
