"""Defines the base class of `classify` with one label and with several."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel

from gen.io.annotations.classes import CLASS_FORMATS
from gen.recipe.default_models import MINILM, MULTILINGUAL_MINILM, DefaultModel, FileSample
from gen.recipe.stats import MANY_LABELS
from gen.tasks.base import Objective, PredictionT, Task, Vote
from gen.tasks.classify.blend import Blend
from gen.tasks.classify.config import ClassifyConfig
from gen.tasks.classify.familiarity import UsualRange
from gen.tasks.classify.guessing import guess_labels
from gen.tasks.classify.layouts import LAYOUTS
from gen.tasks.classify.ngrams import NgramModel, NgramScores
from gen.tasks.classify.rows import LABEL_COLUMNS, LabelledRow
from gen.tasks.classify.rules import DATA_RULES, RULES
from gen.tasks.classify.sampling import fold_numbers, rarest_labels
from gen.tasks.classify.spellings import LabelSpellings
from gen.tasks.guessing import Columns, Guess
from gen.tasks.label_report import LabelCase, label_report
from gen.types import Item, Metrics, Outcome, truncation_warning
from gen.utils.console import progress

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.models.label_vectors import LabelVectors
    from gen.tasks.classify.scorer import LabelScorer

RowT = TypeVar("RowT", bound=LabelledRow)

FEWEST_ROWS = 50  # to calibrate on
FEWEST_ROWS_PER_LABEL = 10  # to fit the label vectors to
_ENOUGH_DEV_ROWS = 200  # so that no cross-validation is needed
_MOST_VALIDATED_ROWS = 2000
_FOLDS = 4
_LONG_TEXT = 200  # tokens
_WHY_SENTENCE_ENCODER = "a sentence encoder, which tells many labels apart from few rows"
_SENTENCE_ENCODERS = (
    MINILM._replace(why=_WHY_SENTENCE_ENCODER),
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
    """What a run stores beside the model. A value that is measured on dev replaces one from cross-validation."""

    ngrams: NgramModel | None = None
    blend: Blend | None = None  # from cross-validation
    similarity: UsualRange | None = None  # likewise
    calibration: dict[str, tuple[float, float, float, float]] | None = None  # likewise, for several labels
    biases: dict[str, float] = {}  # of an encoder's label vectors, for several labels
    training_rows: int | None = None


class LabelScores(NamedTuple):
    """The evidence for one row. An ensemble has only the probabilities."""

    probabilities: dict[str, float]
    by_scorer: np.ndarray | None = None  # (3, labels): of the model, the n-gram model and the similar rows
    coverage: float = 1  # the fraction of the text that the n-gram model knows
    typicality: float = 1  # the cosine of the text's embedding with the mean of the training rows
    familiarity: float = 1  # only for an ensemble with several labels: the mean of its runs' factors


def mean_probabilities(votes: Sequence[Vote[Any, Any]]) -> dict[str, float]:
    """Return the weighted mean probability of each label in an ensemble. A run that lacks a label gives it 0."""
    mean = defaultdict[str, float](float)
    for vote in votes:
        for label, probability in vote.outcome.evidence.probabilities.items():
            mean[label] += vote.weight * probability
    return dict(mean)


class LabelTask(Task[RowT, PredictionT, ClassifyConfig]):
    """Scores each label with the model and with an n-gram model. A subclass turns those scores into a prediction."""

    config_type = ClassifyConfig
    formats = CLASS_FORMATS
    layouts = (*LAYOUTS, LABEL_COLUMNS)
    data_rules = DATA_RULES
    rules = RULES
    hub_tag = "text-classification"

    def __init__(self, config: ClassifyConfig) -> None:
        super().__init__(config)
        self.fitted_type = None if config.classify.ngrams is None else CheapScorers

    @abstractmethod
    def chosen_labels(self, prediction: PredictionT | None) -> list[tuple[str, float | None]]:
        """Return the labels of a prediction, with their scores."""

    @abstractmethod
    def _sample(self, items: Sequence[Item[RowT]], size: int) -> list[int]:
        """Return the indexes of up to about `size` of the items, with some of every label."""

    @abstractmethod
    def _gold(self, rows: Sequence[RowT]) -> np.ndarray:
        """Return the rows' labels as `LabelVectors.fitted` takes them."""

    @abstractmethod
    def _fit_ngrams(self, rows: Sequence[RowT]) -> NgramModel | None:
        """Train an n-gram model on the rows."""

    @abstractmethod
    def _cross_validated(self, scores: np.ndarray, gold: np.ndarray) -> dict[str, Any]:
        """Return the fields of `CheapScorers` that suit the (rows, 3, labels) scores of a cross-validation."""

    @abstractmethod
    def _probabilities(self, by_scorer: np.ndarray, coverage: np.ndarray) -> np.ndarray:
        """Return (rows, labels) from the (rows, 3, labels) scores, and the n-gram model's coverage of each row."""

    @abstractmethod
    def _prediction(self, probabilities: dict[str, float]) -> PredictionT:
        """Return the prediction for a row whose labels have these probabilities."""

    @property
    def input_fields(self) -> tuple[str, ...]:
        return ("text", "text_pair") if self.config.has_pairs else ("text",)

    def respeller(self, counts: Mapping[str, int]) -> Callable[[RowT], RowT]:
        return LabelSpellings(self._labels, counts).respelled

    def guess(self, columns: Columns) -> Guess | None:
        return guess_labels(columns)

    def default_models(self, sample: FileSample) -> Sequence[DefaultModel]:
        if not sample.is_english:
            return _MULTILINGUAL_ENCODERS
        if sample.labels >= MANY_LABELS or sample.prefers_encoder or sample.tokens_per_row > _LONG_TEXT:
            return _SENTENCE_ENCODERS
        return super().default_models(sample)

    def fit(self, items: Sequence[Item[RowT]]) -> CheapScorers:
        if not self.config.classify.ngrams:
            return CheapScorers(training_rows=len(items))
        sample = self._sample(items, NgramModel.most_rows(len(self._labels)))
        return CheapScorers(ngrams=self._fit_ngrams([items[index].row for index in sample]), training_rows=len(items))

    def warm_start(self, items: Sequence[Item[RowT]], generator: Generator, dev_rows: int) -> Any:
        """Fit the label vectors to the frozen encoder. With few dev rows, calibrate by cross-validation."""
        from gen.decoding.generator import Job
        from gen.tasks.classify.vector_scorer import VectorScorer

        if not self.config.is_trained:
            return self.fitted
        scorer = VectorScorer(generator, self.config)
        if not items:  # only the shapes matter
            generator.label_vectors = scorer.start(np.empty(0))
            return self.fitted
        size = max(self.config.training.head_examples or 0, FEWEST_ROWS_PER_LABEL * len(self._labels))
        sample = [items[index] for index in self._sample(items, size)]
        with progress("Embedding", len(sample), "row") as bar:
            embeddings = scorer.embeddings(scorer.inputs(sample, Job()), Job(bar.update))
        start = scorer.start(embeddings)
        vectors = start.fitted(embeddings, self._gold([item.row for item in sample]))
        generator.label_vectors = vectors
        if not self.fitted:
            return None
        found: dict[str, Any] = {}
        if vectors.biases is not None:
            found["biases"] = dict(zip(self._labels, vectors.biases.tolist(), strict=True))
        if dev_rows < _ENOUGH_DEV_ROWS and len(sample) >= FEWEST_ROWS:
            kept = self._sample(sample, _MOST_VALIDATED_ROWS)
            found |= self._validate([sample[index] for index in kept], embeddings[kept], start)
        return self.fitted.model_copy(update=found)

    def objective(self, generator: Generator) -> Objective[Any]:
        return self._scorer(generator).objective()

    def predict(self, items: Sequence[Item[RowT]], generator: Generator, job: Job) -> list[Outcome[PredictionT]]:
        scorer = self._scorer(generator)
        inputs = scorer.inputs(items, job)
        biases = [self.fitted.biases.get(label, 0) for label in self._labels] if self.fitted else 0
        by_ngrams = self._ngram_scores(self._ngrams, [item.row for item in items])
        by_model = scorer.scores(inputs, job)
        scores = np.stack([by_model.by_label + biases, by_ngrams.scores, self._votes(items)], axis=1)
        outcomes = []
        for index, probabilities in enumerate(self._probabilities(scores, by_ngrams.coverage)):
            signals = (by_ngrams.coverage[index], by_model.typicality[index])
            evidence = LabelScores(self._by_label(probabilities), scores[index], *signals)
            warnings = truncation_warning(inputs[index].was_truncated)
            outcomes.append(Outcome(self._prediction(evidence.probabilities), inputs[index].text, evidence, warnings))
        return outcomes

    def decide(self, row: RowT, evidence: LabelScores) -> PredictionT:
        return self._prediction(self._current_probabilities(evidence))

    def ranking_settings(self, count: int) -> dict[str, Any]:
        return {}

    def ranked(self, outcome: Outcome[PredictionT]) -> list[tuple[str, float]]:
        """Leave out the labels that were too unlikely to be scored to their end."""
        scored = (pair for pair in outcome.evidence.probabilities.items() if pair[1])
        return sorted(scored, key=lambda pair: -pair[1])

    def report(self, rows: Sequence[RowT], predictions: Sequence[PredictionT], metrics: Metrics) -> str:
        cases = [
            LabelCase(row.input_texts(), row.gold_labels(), self.chosen_labels(prediction))
            for row, prediction in zip(rows, predictions, strict=True)
        ]
        return label_report(cases, metrics, self.metric(), self.config.language)

    @property
    def _labels(self) -> list[str]:
        return list(self.config.classify.labels)

    @property
    def _ngrams(self) -> NgramModel | None:
        return self.fitted.ngrams if self.fitted and self.config.classify.ngrams else None

    @property
    def _usual_coverage(self) -> UsualRange | None:
        return self._ngrams.usual_coverage if self._ngrams else None

    def _by_label(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self._labels, values.tolist(), strict=True))

    def _current_probabilities(self, evidence: LabelScores) -> dict[str, float]:
        """Return a row's probabilities under today's measurements, which may be newer than the evidence."""
        if evidence.by_scorer is None:
            return evidence.probabilities
        return self._by_label(self._probabilities(evidence.by_scorer[None], np.array([evidence.coverage]))[0])

    def _scorer(self, generator: Generator) -> LabelScorer:
        from gen.tasks.classify.vector_scorer import VectorScorer
        from gen.tasks.classify.word_scorer import WordScorer

        kind = VectorScorer if generator.traits.head else WordScorer
        return kind(generator, self.config)

    def _pairs(self, rows: Sequence[RowT]) -> list[str] | None:
        return [row.text_pair for row in rows] if self.config.has_pairs else None

    def _ngram_scores(self, ngrams: NgramModel | None, rows: Sequence[RowT]) -> NgramScores:
        if ngrams is None:
            return NgramScores(np.zeros((len(rows), len(self._labels))), np.ones(len(rows)))
        return ngrams.read([row.text for row in rows], self._labels, self._pairs(rows))

    def _votes(self, items: Sequence[Item[RowT]]) -> np.ndarray:
        """Return (items, labels): the fraction of each row's neighbours, or of its own examples, that have a label."""
        settings = self.config.classify
        votes = np.zeros((len(items), len(settings.labels)))
        if not any(item.neighbours or item.row.examples for item in items):
            return votes
        columns = {settings.word(label): column for column, label in enumerate(settings.labels)}
        for row, item in enumerate(items):
            neighbours = item.neighbours[: self.config.retrieval.k]
            words = item.row.shown(settings.words_of(neighbours))
            for word in filter(columns.__contains__, words):
                votes[row, columns[word]] += 1 / len(words)
        return votes

    def _validate(self, items: Sequence[Item[RowT]], embeddings: np.ndarray, start: LabelVectors) -> dict[str, Any]:
        """Score each row with label vectors and an n-gram model that have not seen it, and calibrate on that."""
        rows = [item.row for item in items]
        gold = self._gold(rows)
        texts = ["\0".join(row.input_texts().values()) for row in rows]
        folds = fold_numbers(texts, rarest_labels([row.gold_labels() for row in rows]), _FOLDS)
        if len(set(folds)) < 2:
            return {}
        scores = np.zeros((len(items), 3, len(self._labels)))
        scores[:, 2] = self._votes(items)
        for fold in np.unique(folds):
            seen = np.flatnonzero(folds != fold)
            unseen = np.flatnonzero(folds == fold)
            vectors = start.fitted(embeddings[seen], gold[seen])
            ngrams = self._ngrams and self._fit_ngrams([rows[index] for index in seen])
            scores[unseen, 0] = vectors.logits(embeddings[unseen]) + (0 if vectors.biases is None else vectors.biases)
            scores[unseen, 1] = self._ngram_scores(ngrams, [rows[index] for index in unseen]).scores
        return self._cross_validated(scores, gold)
