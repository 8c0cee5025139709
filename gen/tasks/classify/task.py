"""The task `classify`. The model's scores are blended with an n-gram model's, and with the votes of similar rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from gen.io.annotations.classes import CLASS_FORMATS
from gen.metrics.labels import MacroF1
from gen.metrics.measurements import Measurements
from gen.recipe.default_models import MULTILINGUAL_MINILM, DefaultModel, FileSample
from gen.recipe.stats import MANY_LABELS
from gen.tasks.base import Claim, Objective, Task, Vote
from gen.tasks.classify.blend import MODEL_ALONE, Blend, fit_blend, probabilities
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.layouts import LAYOUTS
from gen.tasks.classify.ngrams import NgramModel
from gen.tasks.classify.rows import ClassifyRow, ClassPrediction, guess_labels
from gen.tasks.classify.rules import DATA_RULES, RULES
from gen.tasks.classify.sampling import balanced_sample, fold_numbers
from gen.tasks.guessing import Columns, Guess
from gen.types import Item, Outcome, truncation_warning
from gen.utils.console import log, progress
from retrieval.documents import Document

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.models.label_vectors import LabelVectors
    from gen.tasks.classify.vector_scorer import VectorScorer
    from gen.tasks.classify.word_scorer import WordScorer

_FEWEST_ROWS = 50  # to fit a blend on
_ENOUGH_DEV_ROWS = 200  # so that no cross-validation is needed
_MOST_VALIDATED_ROWS = 2000
_FOLDS = 4
_FEWEST_ROWS_PER_LABEL = 10  # to fit the label vectors to
_WHY_SENTENCE_ENCODER = "a sentence encoder, which tells many labels apart from few rows"
_SENTENCE_ENCODERS = (
    DefaultModel("sentence-transformers/all-MiniLM-L12-v2", 21e6, why=_WHY_SENTENCE_ENCODER),
    DefaultModel(
        "sentence-transformers/all-mpnet-base-v2",
        85e6,
        least_examples=200_000,
        enough_epochs=1,
        why=_WHY_SENTENCE_ENCODER,
    ),
)
_MULTILINGUAL_ENCODERS = (
    MULTILINGUAL_MINILM._replace(why="a sentence encoder for many languages"),
    DefaultModel("FacebookAI/xlm-roberta-base", 85e6, least_examples=20_000, least_rows=1000),
)


class CheapScorers(BaseModel):
    """What a run stores beside the model."""

    ngrams: NgramModel | None = None
    blend: Blend | None = None  # from cross-validation. One that is measured on dev replaces it


class LabelScores(NamedTuple):
    """The evidence for one row."""

    probabilities: dict[str, float]
    by_scorer: np.ndarray | None = None  # (3, labels). An ensemble has none


class Classify(Task[ClassifyRow, ClassPrediction, ClassifyConfig]):
    config_type = ClassifyConfig
    row_type = ClassifyRow
    formats = CLASS_FORMATS
    layouts = LAYOUTS
    prediction_type = ClassPrediction
    metric_type = MacroF1
    data_rules = DATA_RULES
    rules = RULES
    hub_tag = "text-classification"
    measured_keys: ClassVar[dict[str, str]] = {"blend": "classify.blend"}

    def __init__(self, config: ClassifyConfig) -> None:
        super().__init__(config)
        self.fitted_type = None if config.classify.ngrams is None else CheapScorers

    def guess(self, columns: Columns) -> Guess | None:
        return guess_labels(columns)

    def default_models(self, sample: FileSample) -> Sequence[DefaultModel]:
        if not sample.is_english:
            return _MULTILINGUAL_ENCODERS
        return _SENTENCE_ENCODERS if sample.labels >= MANY_LABELS else super().default_models(sample)

    def fit(self, items: Sequence[Item[ClassifyRow]]) -> CheapScorers:
        if not self.config.classify.ngrams:
            return CheapScorers()
        size = NgramModel.most_rows(len(self._labels))
        rows = [items[index].row for index in balanced_sample([item.row.label for item in items], size)]
        return CheapScorers(ngrams=NgramModel.fit([row.text for row in rows], [row.label for row in rows]))

    def warm_start(self, items: Sequence[Item[ClassifyRow]], generator: Generator, dev_rows: int) -> Any:
        """Fit the label vectors to the frozen encoder. With few dev rows, choose the blend by cross-validation."""
        from gen.decoding.generator import Job
        from gen.tasks.classify.vector_scorer import VectorScorer

        if not self.config.is_trained:
            return self.fitted
        scorer = VectorScorer(generator, self.config)
        if not items:  # only the shapes matter
            generator.label_vectors = scorer.start(np.empty(0))
            return self.fitted
        size = max(self.config.training.head_examples or 0, _FEWEST_ROWS_PER_LABEL * len(self._labels))
        sample = [items[index] for index in balanced_sample([item.row.label for item in items], size)]
        with progress("Embedding", len(sample), "row") as bar:
            inputs = generator.encode(list(map(scorer.prompt, sample)), Job())
            embeddings = generator.embed(inputs, Job(bar.update))
        start = scorer.start(embeddings)
        generator.label_vectors = start.fitted(embeddings, self._indexes(sample))
        if dev_rows >= _ENOUGH_DEV_ROWS or len(sample) < _FEWEST_ROWS or not self.fitted:
            return self.fitted
        kept = balanced_sample([item.row.label for item in sample], _MOST_VALIDATED_ROWS)
        blend = self._cross_validated([sample[index] for index in kept], embeddings[kept], start)
        weights = ", ".join(f"{weight:.2g}" for weight in blend)
        log.info(f"Cross-validation gives the encoder, the n-gram model and the votes the weights {weights}.")
        return CheapScorers(ngrams=self.fitted.ngrams, blend=blend)

    def objective(self, generator: Generator) -> Objective[Any]:
        return self._scorer(generator).objective()

    def predict(
        self, items: Sequence[Item[ClassifyRow]], generator: Generator, job: Job
    ) -> list[Outcome[ClassPrediction]]:
        scorer = self._scorer(generator)
        inputs = generator.encode(list(map(scorer.prompt, items)), job)
        scores = self._all_scores(scorer.scores(inputs, job), self._ngrams, items)
        outcomes = []
        for by_scorer, encoded in zip(scores, inputs, strict=True):
            evidence = LabelScores(self._probabilities(by_scorer), by_scorer)
            warnings = truncation_warning(encoded.was_truncated)
            outcomes.append(Outcome(_best(evidence.probabilities), encoded.text, evidence, warnings))
        return outcomes

    def measure(self, rows: Sequence[ClassifyRow], evidence: Sequence[LabelScores]) -> Measurements:
        labels = self.config.classify.label_indexes()
        known = [index for index, row in enumerate(rows) if row.label in labels]
        if self.measurements.blend or not self.fitted_type or len(known) < _FEWEST_ROWS:
            return self.measurements
        scores = np.array([evidence[index].by_scorer for index in known])
        gold = np.array([labels[rows[index].label] for index in known])
        return self.measurements.updated(blend=fit_blend(scores, gold, self._blend or MODEL_ALONE))

    def decide(self, row: ClassifyRow, evidence: LabelScores) -> ClassPrediction:
        assert evidence.by_scorer is not None
        return _best(self._probabilities(evidence.by_scorer))

    def document(self, row: ClassifyRow) -> Document:
        return Document(row.text, self.config.classify.word(row.label), *row.scope(), label=row.label)

    def baselines(self, items: Sequence[Item[ClassifyRow]]) -> dict[str, list[ClassPrediction]]:
        ((commonest, _),) = Counter(item.row.label for item in items).most_common(1)
        baselines = {"commonest_label": [commonest] * len(items)}
        if any(item.neighbours for item in items):
            baselines["nearest_neighbour"] = [
                next((other.label for other in item.neighbours if other.label), commonest) for item in items
            ]
        if (ngrams := self._ngrams) and any(item.row.text for item in items):
            best = ngrams.scores([item.row.text for item in items], ngrams.labels).argmax(axis=1)
            baselines["ngram_model"] = [ngrams.labels[index] for index in best]
        return {name: [ClassPrediction(label=label) for label in labels] for name, labels in baselines.items()}

    def combine(self, row: ClassifyRow, votes: Sequence[Vote[ClassPrediction, Self]]) -> Outcome[ClassPrediction]:
        """Take the mean probability of each label. A run that lacks a label gives it 0."""
        mean = Counter[str]()
        for vote in votes:
            mean.update({label: vote.weight * value for label, value in vote.outcome.evidence.probabilities.items()})
        return Outcome(_best(dict(mean)), votes[0].outcome.model_input, LabelScores(dict(mean)))

    def ranking_settings(self, count: int) -> dict[str, Any]:
        return {}

    def ranked(self, outcome: Outcome[ClassPrediction]) -> list[tuple[str, float]]:
        """Leave out the labels that were too unlikely to be scored to their end."""
        scored = (pair for pair in outcome.evidence.probabilities.items() if pair[1])
        return sorted(scored, key=lambda pair: -pair[1])

    def claims(self, row: ClassifyRow, prediction: ClassPrediction) -> list[Claim]:
        return [Claim(prediction.score or 0, is_denied=prediction.label != row.label)]

    @property
    def _labels(self) -> list[str]:
        return list(self.config.classify.labels)

    @property
    def _ngrams(self) -> NgramModel | None:
        return self.fitted.ngrams if self.fitted and self.config.classify.ngrams else None

    @property
    def _blend(self) -> Any:
        return self.measurements.blend or (self.fitted and self.fitted.blend)

    def _scorer(self, generator: Generator) -> VectorScorer | WordScorer:
        from gen.tasks.classify.vector_scorer import VectorScorer
        from gen.tasks.classify.word_scorer import WordScorer

        kind = VectorScorer if generator.traits.head else WordScorer
        return kind(generator, self.config)

    def _indexes(self, items: Sequence[Item[ClassifyRow]]) -> np.ndarray:
        indexes = self.config.classify.label_indexes()
        return np.array([indexes[item.row.label] for item in items])

    def _probabilities(self, by_scorer: np.ndarray) -> dict[str, float]:
        return dict(zip(self._labels, probabilities(by_scorer, self._blend).tolist(), strict=True))

    def _all_scores(
        self, by_model: np.ndarray, ngrams: NgramModel | None, items: Sequence[Item[ClassifyRow]]
    ) -> np.ndarray:
        """Return (items, 3, labels): the scores of the model, of the n-gram model and of the votes."""
        by_ngrams = (
            ngrams.scores([item.row.text for item in items], self._labels) if ngrams else np.zeros(by_model.shape)
        )
        return np.stack([by_model, by_ngrams, self._votes(items)], axis=1)

    def _votes(self, items: Sequence[Item[ClassifyRow]]) -> np.ndarray:
        """Return (items, labels): the fraction of each row's neighbours, or of its own examples, that have a label."""
        settings = self.config.classify
        columns = {settings.word(label): column for column, label in enumerate(settings.labels)}
        votes = np.zeros((len(items), len(settings.labels)))
        for row, item in enumerate(items):
            neighbours = item.neighbours[: self.config.retrieval.k]
            words = item.row.shown(settings.words_of(neighbours))
            for word in filter(columns.__contains__, words):
                votes[row, columns[word]] += 1 / len(words)
        return votes

    def _cross_validated(
        self, items: Sequence[Item[ClassifyRow]], embeddings: np.ndarray, start: LabelVectors
    ) -> Blend:
        """Return the blend that is best for rows which neither the label vectors nor the n-gram model have seen."""
        texts = [item.row.text for item in items]
        labels = [item.row.label for item in items]
        gold = self._indexes(items)
        folds = fold_numbers(texts, labels, _FOLDS)
        scores = np.zeros((len(items), 3, len(self._labels)))
        for fold in np.unique(folds):
            seen = np.flatnonzero(folds != fold).tolist()
            unseen = np.flatnonzero(folds == fold).tolist()
            if not seen:
                return MODEL_ALONE
            by_model = start.fitted(embeddings[seen], gold[seen]).logits(embeddings[unseen])
            ngrams = self._ngrams and NgramModel.fit([texts[row] for row in seen], [labels[row] for row in seen])
            scores[unseen] = self._all_scores(by_model, ngrams, [items[row] for row in unseen])
        return fit_blend(scores, gold, MODEL_ALONE)


def _best(by_label: dict[str, float]) -> ClassPrediction:
    label = max(by_label, key=by_label.__getitem__)
    return ClassPrediction(label=label, score=by_label[label])
