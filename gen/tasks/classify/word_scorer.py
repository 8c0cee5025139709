"""Scores labels with a decoder: each label's score is the log-probability of writing its words."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gen.decoding.generator import Generator, Job
from gen.errors import GenError
from gen.models.tokenization import Encoded
from gen.tasks.base import Split
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.rows import LabelledRow
from gen.tasks.classify.scorer import LabelScorer, ModelScores, RowInput, all_windows, mean_by_row
from gen.tasks.classify.windows import TRUNCATED_ROWS, TextPart
from gen.tasks.objectives import PairObjective
from gen.types import Exchange, Item, Prompt

_PRUNED = 0.01  # the most probability that the labels which are not scored to their end may have together
_NO_LABEL = "no label"  # what the model learns to write for a text that has none
_PAIR = "A: {0} B: {1}"
_MULTI_LABEL_OFFSET = 1.5  # so that a label which gets about a quarter of the probability has a score of 0
_LOWEST_MULTI_LABEL_SCORE = -8


class WordScorer(LabelScorer):
    """Scores the labels' words after each text. A long text gets the mean probability of its windows.

    With several labels, the model learns to write each of them, so they share the probability.
    """

    def __init__(self, generator: Generator, config: ClassifyConfig) -> None:
        super().__init__(generator, config, len(generator.encoder.literal.encode([_PAIR.format("", "")])[0]))
        self._words = list(map(config.classify.word, config.classify.labels))
        seen = dict[tuple[int, ...], str]()
        for label, target in zip(config.classify.labels, generator.encoder.targets(self._words), strict=True):
            if (other := seen.setdefault(tuple(target.ids), label)) != label:
                raise GenError(
                    f"the model cannot tell the label {label} from {other}. Give other words in classify.labels."
                )

    def objective(self) -> PairObjective:
        def pairs(item: Item[LabelledRow], _: Split) -> Iterator[tuple[Prompt, str]]:
            split = self._splitter.split(item.row)
            objective.counts.add(split.was_truncated, *TRUNCATED_ROWS)
            for word in list(map(self._config.classify.word, item.row.gold_labels())) or [_NO_LABEL]:
                yield from ((self._prompt(item, part), word) for part in split.parts)

        objective = PairObjective(self._generator, self._config, pairs)
        return objective

    def scores(self, inputs: Sequence[RowInput], job: Job) -> ModelScores:
        return ModelScores(self._label_scores(inputs, job), np.ones(len(inputs)))

    def _label_scores(self, inputs: Sequence[RowInput], job: Job) -> np.ndarray:
        """Return (rows, labels). With one label for each text, one that is too unlikely may have minus infinity."""
        windows, window_job = all_windows(inputs, job)
        is_multi_label = self._config.classify.multi_label
        knows_the_labels = self._config.is_trained or self._config.retrieval.shows_rows
        pruned = _PRUNED if knows_the_labels and not is_multi_label else 0
        log_probs = np.array(self._generator.score(windows, self._words, window_job, pruned))
        if len(windows) > len(inputs):
            with np.errstate(divide="ignore"):
                log_probs = np.log(mean_by_row(np.exp(log_probs), inputs))
        if is_multi_label:
            return np.asarray(np.maximum(log_probs + _MULTI_LABEL_OFFSET, _LOWEST_MULTI_LABEL_SCORE))
        return log_probs if knows_the_labels else log_probs - self._generator.once(WordScorer, self._priors)

    def _encode(self, parts: Sequence[tuple[Item[Any], TextPart]], job: Job) -> list[Encoded]:
        return self._generator.encode([self._prompt(item, part) for item, part in parts], job)

    def _prompt(self, item: Item[LabelledRow], part: TextPart) -> Prompt:
        """Return the text, followed by the words of its neighbours' labels."""
        words = self._config.classify.words_of(item.neighbours)
        sources = [f"{self._question} {neighbour.source}" for neighbour in item.neighbours if item.row.examples is None]
        text = _PAIR.format(*part) if self._config.has_pairs else part.text
        return Prompt(f"{self._question} {text}", item.row.shown(words), list(map(Exchange, sources, words)))

    def _priors(self) -> np.ndarray:
        """Return how likely each word is for a text that says nothing: contextual calibration (Zhao et al., 2021)."""
        inputs = self._encode([(Item(LabelledRow()), TextPart("N/A", "N/A"))], Job())
        return np.array(self._generator.score(inputs, self._words, Job()))
