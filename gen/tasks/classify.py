"""One label for each text. Labels become words, and the model scores each of them as the text's target."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, field_validator
from scipy.special import softmax

from gen.config.choices import Choice
from gen.config.schema import Config, Section
from gen.errors import GenError
from gen.io.values import Text, number_as_text
from gen.metrics.labels import MacroF1
from gen.recipe.context import Choices, DataContext, RuleContext
from gen.recipe.default_models import MULTILINGUAL_MINILM, DefaultModel, FileSample
from gen.recipe.label_rules import inherited_words, keep_scarce_rows
from gen.recipe.stats import FEW_ROWS_PER_LABEL, MANY_LABELS
from gen.recipe.text_rules import retrieve_examples, source_length
from gen.tasks.base import Claim, Task, Vote
from gen.tasks.guessing import Columns, Guess
from gen.tasks.objectives import PairObjective
from gen.tasks.rows import RetrievingRow
from gen.types import Item, Outcome, Prompt, truncation_warning
from retrieval.documents import Document
from templates.ner.verbalizer import spelled

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job

_LABEL_NAMES = ("label", "category", "class", "intent", "topic", "sentiment", "ラベル", "カテゴリ", "分類")
_MOST_LABELS = 1000
_MOST_LISTED = 20  # labels that the default question names
_WHOLE_NUMBER = re.compile(r"([-+]?\d+)\.0+")
_LEFT_OUT = 0.01  # the most probability that the labels which are not read to their end may have together
_QUESTION = "What is this text about?"
_WHY_SENTENCE_ENCODER = "a sentence encoder, which tells many labels apart from few rows"
_SENTENCE_ENCODERS = (
    DefaultModel("sentence-transformers/all-MiniLM-L12-v2", 21e6, why=_WHY_SENTENCE_ENCODER),
    DefaultModel("sentence-transformers/all-mpnet-base-v2", 85e6, least_examples=5000, why=_WHY_SENTENCE_ENCODER),
)


def _as_label(value: Any) -> str:
    """Return the same label from every format: pandas writes 1.0 in a column with a gap, and a spreadsheet TRUE.

    >>> [_as_label(value) for value in ("-1.0", -1, "2.00", "1.10", "007", "TRUE")]
    ['-1', '-1', '2', '1.10', '007', 'true']
    """
    if not (isinstance(text := number_as_text(value), str | bool) and (label := str(text).strip())):
        raise ValueError("A label is one text or number, and is not empty")
    if number := _WHOLE_NUMBER.fullmatch(label):
        return number[1]
    return label.lower() if label.lower() in ("true", "false") else label


Label = Annotated[Text, BeforeValidator(_as_label)]


class ClassifyRow(RetrievingRow):
    input_fields, gold_fields = ("text",), ("label",)

    text: Text = ""
    label: Label = ""

    def gold_labels(self) -> list[str]:
        return [self.label]


class ClassPrediction(BaseModel):
    label: Label
    score: float | None = None

    def __str__(self) -> str:
        return self.label


class ClassifySettings(Section):
    labels: dict[Label, str] = Field(default={})  # to their words; an empty word means the default
    question: str | None = None

    @field_validator("labels", mode="before")
    @classmethod
    def _a_list_takes_default_words(cls, labels: Any) -> Any:
        return dict.fromkeys(map(_as_label, labels), "") if isinstance(labels, list | tuple) else labels

    def word(self, label: str) -> str:
        return self.labels.get(label) or spelled(label)


class ClassifyConfig(Config):
    classify: ClassifySettings = ClassifySettings()

    @property
    def is_trained(self) -> bool:
        return bool(self.training.epochs or self.training.max_steps)


def _retrieve_for_many_labels(context: DataContext[ClassifyConfig]) -> Choices:
    if len(context.data.rows_per_label) >= MANY_LABELS and context.config.training.epochs:
        yield from retrieve_examples(context)


def _labels_and_question(context: RuleContext[ClassifyConfig]) -> Choices:
    """Give every label a word. Ask a question if the model will not be trained."""
    config = context.config
    settings = config.classify
    in_rows = {row.label for row in context.data.rows}
    inherited = inherited_words(context, "classify.labels", in_rows)
    labels = sorted({*settings.labels, *in_rows})
    if not 2 <= len(labels) <= _MOST_LABELS:
        raise GenError(
            f"classify takes 2 to {_MOST_LABELS:,} labels, and there are {len(labels):,}. Check data.fields.label, "
            "or name more in classify.labels."
        )
    words = {label: settings.labels.get(label) or inherited.get(label) or spelled(label) for label in labels}
    why = "These are the labels of the training rows, each with the words that the model scores for it."
    yield Choice("classify.labels", words, why, completes=True)
    if config.is_trained:
        yield Choice("classify.question", "", "A trained model needs no instruction.")
        return
    if context.model.architecture.has_new_decoder:
        raise GenError(
            f"training.epochs: {config.model} gets a new decoder, which would choose labels at random. "
            "Train it, or add model=google/flan-t5-small."
        )
    options = f" Options: {', '.join(words.values())}." if len(words) <= _MOST_LISTED else ""
    yield Choice("classify.question", _QUESTION + options, "The model is not trained, so it needs an instruction.")


class Classify(Task[ClassifyRow, ClassPrediction, ClassifyConfig]):
    config_type = ClassifyConfig
    row_type = ClassifyRow
    prediction_type = ClassPrediction
    metric_type = MacroF1
    data_rules = (keep_scarce_rows, _retrieve_for_many_labels)
    rules = (_labels_and_question, source_length)
    hub_tag = "text-classification"

    def default_models(self, sample: FileSample) -> Sequence[DefaultModel]:
        counts = sample.rows_per_label
        if len(counts) < MANY_LABELS or median(counts) >= FEW_ROWS_PER_LABEL:
            return super().default_models(sample)
        return _SENTENCE_ENCODERS if sample.is_english else [MULTILINGUAL_MINILM._replace(why=_WHY_SENTENCE_ENCODER)]

    def objective(self, generator: Generator) -> PairObjective:
        self._words(generator)
        word = self.config.classify.word
        return PairObjective(generator, self.config, lambda item, _: [(self._prompt(item), word(item.row.label))])

    def predict(
        self, items: Sequence[Item[ClassifyRow]], generator: Generator, job: Job
    ) -> list[Outcome[ClassPrediction]]:
        inputs, labels = generator.encode(list(map(self._prompt, items)), job), self.config.classify.labels
        words, is_trained = self._words(generator), self.config.is_trained
        prune = _LEFT_OUT if is_trained else 0
        scores = np.reshape(generator.score(inputs, words, job, prune), (-1, len(words)))
        if not is_trained:
            scores -= generator.once(Classify, lambda: self._priors(generator, words))
        shares = (dict(zip(labels, softmax(row).tolist(), strict=True)) for row in scores)
        return [
            _outcome(probabilities, encoded.text).with_warnings(truncation_warning(encoded.was_truncated))
            for probabilities, encoded in zip(shares, inputs, strict=True)
        ]

    def document(self, row: ClassifyRow) -> Document:
        return Document(row.text, self.config.classify.word(row.label), *row.scope(), label=row.label)

    def baselines(self, items: Sequence[Item[ClassifyRow]]) -> dict[str, list[ClassPrediction]]:
        ((commonest, _),) = Counter(item.row.label for item in items).most_common(1)
        baselines = {"commonest_label": [commonest] * len(items)}
        if any(item.neighbours for item in items):
            baselines["nearest_neighbour"] = [
                next((each.label for each in item.neighbours if each.label), commonest) for item in items
            ]
        return {name: [ClassPrediction(label=label) for label in labels] for name, labels in baselines.items()}

    def combine(self, row: ClassifyRow, votes: Sequence[Vote[ClassPrediction, Self]]) -> Outcome[ClassPrediction]:
        """The mean probability of each label. A run that lacks a label gives it 0."""
        mean = Counter[str]()
        for vote in votes:
            mean.update({label: vote.weight * probability for label, probability in vote.outcome.evidence.items()})
        return _outcome(dict(mean), votes[0].outcome.model_input)

    def ranking_settings(self, count: int) -> dict[str, Any]:
        return {}

    def ranked(self, outcome: Outcome[ClassPrediction]) -> list[tuple[str, float]]:
        """Without the labels that were too unlikely to be read to their end."""
        return sorted((each for each in outcome.evidence.items() if each[1]), key=lambda each: -each[1])

    def claims(self, row: ClassifyRow, prediction: ClassPrediction) -> list[Claim]:
        return [Claim(prediction.score or 0, is_denied=prediction.label != row.label)]

    def guess(self, columns: Columns) -> Guess | None:
        """One text beside a column whose few values repeat. With a second text, the job is more likely to write it."""
        few = [name for name in columns.names if columns.has_few_values(name)]
        label = next(
            (name for name in map(columns.named, _LABEL_NAMES) if name in few), few[0] if len(few) == 1 else None
        )
        if label and len(texts := columns.texts(*few)) == 1:
            return Guess({"text": texts[0], "label": label}, "one text has one of a few values beside it")
        return None

    def _prompt(self, item: Item[ClassifyRow]) -> Prompt:
        settings = self.config.classify
        words = (settings.word(each.label) if each.label else each.target for each in item.neighbours)
        return Prompt(f"{settings.question or ''} {item.row.text}", item.row.shown(words))

    def _priors(self, generator: Generator, words: list[str]) -> list[list[float]]:
        """How likely each word is for a text that says nothing: contextual calibration (Zhao et al., 2021)."""
        from gen.decoding.generator import Job

        return generator.score(generator.encode([self._prompt(Item(ClassifyRow(text="N/A")))], Job()), words, Job())

    def _words(self, generator: Generator) -> list[str]:
        labels, seen = self.config.classify.labels, dict[tuple[int, ...], str]()
        words = list(map(self.config.classify.word, labels))
        for label, target in zip(labels, generator.encoder.targets(words), strict=True):
            if (other := seen.setdefault(tuple(target.ids), label)) != label:
                raise GenError(
                    f"the model cannot tell the label {label} from {other}. Give other words in classify.labels."
                )
        return words


def _outcome(probabilities: dict[str, float], model_input: str) -> Outcome[ClassPrediction]:
    label = max(probabilities, key=probabilities.__getitem__)
    return Outcome(ClassPrediction(label=label, score=probabilities[label]), model_input, probabilities)
