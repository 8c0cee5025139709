"""The task `classify`. The model's scores are blended with an n-gram model's, and with the votes of similar rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from gen.metrics.labels import MacroF1
from gen.metrics.measurements import Measurements
from gen.models.label_vectors import SCALE
from gen.tasks.base import AnyTask, Claim, Vote
from gen.tasks.classify.blend import MODEL_ALONE, fit_blend, probabilities
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.familiarity import familiarity, usual_range
from gen.tasks.classify.label_task import FEWEST_ROWS, LabelScores, LabelTask, mean_probabilities
from gen.tasks.classify.multi_label import MultiLabelClassify
from gen.tasks.classify.ngrams import NgramModel
from gen.tasks.classify.rows import ClassifyRow, ClassPrediction
from gen.tasks.classify.sampling import balanced_sample
from gen.types import Item, Outcome
from gen.utils.console import log
from retrieval.documents import Document


class Classify(LabelTask[ClassifyRow, ClassPrediction]):
    """Gives each text, or pair of texts, one label."""

    row_type = ClassifyRow
    prediction_type = ClassPrediction
    metric_type = MacroF1
    measured_keys: ClassVar[dict[str, str]] = {"blend": "classify.blend", "similarity": "classify.similarity"}

    @classmethod
    def for_config(cls, config: ClassifyConfig) -> AnyTask:
        return MultiLabelClassify(config) if config.classify.multi_label else cls(config)

    def measure(self, rows: Sequence[ClassifyRow], evidence: Sequence[LabelScores]) -> Measurements:
        labels = self.config.classify.label_indexes()
        known = [index for index, row in enumerate(rows) if row.label in labels]
        if self.measurements.blend or not self.fitted_type or len(known) < FEWEST_ROWS:
            return self.measurements
        scores = np.array([evidence[index].by_scorer for index in known])
        blend = fit_blend(scores, self._gold([rows[index] for index in known]), self._blend or MODEL_ALONE)
        similarity = usual_range(_similarities(scores)) if self.config.training.head else None
        return self.measurements.updated(blend=blend, similarity=self.measurements.similarity or similarity)

    def document(self, row: ClassifyRow) -> Document:
        text = f"{row.text} {row.text_pair}" if self.config.has_pairs else row.text
        return Document(text, self.config.classify.word(row.label), *row.scope(), label=row.label)

    def baselines(self, items: Sequence[Item[ClassifyRow]]) -> dict[str, list[ClassPrediction]]:
        rows = [item.row for item in items]
        ((commonest, _),) = Counter(row.label for row in rows).most_common(1)
        baselines = {"commonest_label": [commonest] * len(items)}
        if any(item.neighbours for item in items):
            baselines["nearest_neighbour"] = [
                next((other.label for other in item.neighbours if other.label), commonest) for item in items
            ]
        if (ngrams := self._ngrams) and any(row.text for row in rows):
            best = ngrams.scores([row.text for row in rows], ngrams.labels, self._pairs(rows)).argmax(axis=1)
            baselines["ngram_model"] = [ngrams.labels[index] for index in best]
        return {name: [ClassPrediction(label=label) for label in labels] for name, labels in baselines.items()}

    def combine(self, row: ClassifyRow, votes: Sequence[Vote[ClassPrediction, Self]]) -> Outcome[ClassPrediction]:
        mean = mean_probabilities(votes)
        return Outcome(self._prediction(mean), votes[0].outcome.model_input, LabelScores(mean))

    def claims(self, row: ClassifyRow, prediction: ClassPrediction) -> list[Claim]:
        return [Claim(prediction.score or 0, is_denied=prediction.label != row.label)]

    def chosen_labels(self, prediction: ClassPrediction | None) -> list[tuple[str, float | None]]:
        return [(prediction.label, prediction.score)] if prediction else []

    @property
    def _blend(self) -> Any:
        return self.measurements.blend or (self.fitted and self.fitted.blend)

    def _sample(self, items: Sequence[Item[ClassifyRow]], size: int) -> list[int]:
        return balanced_sample([item.row.label for item in items], size)

    def _gold(self, rows: Sequence[ClassifyRow]) -> np.ndarray:
        indexes = self.config.classify.label_indexes()
        return np.array([indexes[row.label] for row in rows])

    def _fit_ngrams(self, rows: Sequence[ClassifyRow]) -> NgramModel | None:
        return NgramModel.fit([row.text for row in rows], [row.label for row in rows], self._pairs(rows))

    def _cross_validated(self, scores: np.ndarray, gold: np.ndarray) -> dict[str, Any]:
        blend = fit_blend(scores, gold, MODEL_ALONE)
        weights = ", ".join(f"{weight:.2g}" for weight in blend)
        log.info(f"Cross-validation gives the encoder, the n-gram model and the votes the weights {weights}.")
        return {"blend": blend, "similarity": usual_range(_similarities(scores))}

    def _probabilities(self, by_scorer: np.ndarray, coverage: np.ndarray) -> np.ndarray:
        """Blend the scores. Unless the user has set the blend, also allow for a label or a text that is new."""
        blend = self._blend
        blended = np.array([probabilities(row, blend) for row in by_scorer])
        training_rows = self.fitted and self.fitted.training_rows
        if self.config.classify.blend or not training_rows:
            return blended
        # As if one more training row had been given a label at random. So no score is exactly 1.
        smoothed = (training_rows * blended + 1 / blended.shape[1]) / (training_rows + 1)
        usual_similarity = self.measurements.similarity or self.fitted.similarity
        factors = [
            [familiarity(known, self._usual_coverage, similarity, usual_similarity)]
            for known, similarity in zip(coverage, _similarities(by_scorer), strict=True)
        ]
        return np.asarray(smoothed * factors)

    def _prediction(self, probabilities: dict[str, float]) -> ClassPrediction:
        label = max(probabilities, key=probabilities.__getitem__)
        return ClassPrediction(label=label, score=probabilities[label])


def _similarities(by_scorer: np.ndarray) -> np.ndarray:
    """Return each row's cosine with its nearest label, if the model is an encoder."""
    return np.asarray(by_scorer[:, 0].max(axis=1) / SCALE)
