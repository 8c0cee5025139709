"""Defines the base class of every task, and the protocols for what only some tasks can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from math import prod
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
    get_origin,
)

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from typing_extensions import Protocol, runtime_checkable  # typing's are slow before Python 3.12

from gen.config.schema import Config
from gen.errors import GenError
from gen.io.annotations.spans import Annotation
from gen.io.entries import Entry
from gen.io.formats import FORMATS
from gen.io.layouts import Layout, Wanted
from gen.io.records import Format, Record
from gen.metrics.base import Metric
from gen.metrics.measurements import Measurements
from gen.metrics.review import DevResults
from gen.recipe.context import DataRule, Rule
from gen.recipe.default_models import FLAN_BASE, FLAN_SMALL, MULTILINGUAL, TRANSLATOR, DefaultModel, FileSample
from gen.recipe.text_rules import free_text, source_length
from gen.tasks.guessing import Columns, Guess
from gen.tasks.rows import Row
from gen.types import Item, Loss, Metrics, Outcome
from retrieval.documents import Document

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.linkage.trained import TrainedScorer

RowT = TypeVar("RowT", bound=Row)
PredictionT = TypeVar("PredictionT")
ConfigT = TypeVar("ConfigT", bound=Config)
ExampleT = TypeVar("ExampleT")
TaskT = TypeVar("TaskT")
Split = Literal["train", "dev"]


class Task(ABC, Generic[RowT, PredictionT, ConfigT]):
    """Says how a row becomes model input and a target, and how the model's scores become a prediction.

    A subclass sets the four types, and implements `objective` and `predict`. Everything else has a default.
    docs/architecture.md has a complete example.

    Args:
        config: the settings of the job.

    Attributes:
        fitted: what `fit` learned from the training rows, if anything.
        stored_measurements: what `measure` found on the dev rows. Use `measurements`, in which the user's keys win.
        dev_results: the results on dev from which `review.precision` gets its threshold. None during training.
    """

    config_type: type[ConfigT]
    row_type: type[RowT]
    prediction_type: type[PredictionT]
    metric_type: type[Metric[Any, Any]]
    fitted_type: type[BaseModel] | None = None

    formats: ClassVar[Mapping[str, Format]] = FORMATS
    layouts: ClassVar[Sequence[Layout]] = ()
    reading_keys: ClassVar[Sequence[str]] = ()  # keys of its own section that are needed to read a file

    data_rules: ClassVar[Sequence[DataRule]] = ()  # need no model, and may choose the hold-out and retrieval
    rules: ClassVar[Sequence[Rule]] = (free_text, source_length)
    english_models: ClassVar[Sequence[DefaultModel]] = (FLAN_SMALL, FLAN_BASE)
    multilingual_models: ClassVar[Sequence[DefaultModel]] = MULTILINGUAL
    hub_tag: ClassVar[str] = "other"  # the `pipeline_tag` of the model card

    measured_keys: ClassVar[Mapping[str, str]] = {}  # the config key of each field of `Measurements` that it uses
    decoding_keys: ClassVar[Sequence[str]] = ()  # the `decoding` keys that it uses, if it writes no free text
    prediction_cost: ClassVar[float] = 2.5  # the cost of predicting a row, in forward passes of its examples

    def __init__(self, config: ConfigT) -> None:
        self.config = config
        self.fitted: Any = None
        self.stored_measurements = Measurements()
        self.dev_results: DevResults | None = None

    @classmethod
    def for_config(cls, config: ConfigT) -> AnyTask:
        """Return the task for a config. A task whose rows or predictions depend on a key returns another class."""
        return cls(config)

    @abstractmethod
    def objective(self, generator: Generator) -> Objective[Any]:
        """Return the training examples and the loss for this model."""

    @abstractmethod
    def predict(self, items: Sequence[Item[RowT]], generator: Generator, job: Job) -> list[Outcome[PredictionT]]:
        """Return one outcome for each item, in order. No row is blank. Several threads may call this at once."""

    @property
    def input_fields(self) -> tuple[str, ...]:
        """The fields that every row needs: those of the row type, and any optional one that the config asks for."""
        return self.row_type.input_fields

    def metric(self) -> Metric[Any, Any]:
        """Return the metric that scores predictions."""
        return self.metric_type()

    def blank_prediction(self) -> Any:
        """Return the prediction for a blank row: `""` for a text, `[]` for a list, and otherwise None."""
        kind: Any = get_origin(self.prediction_type) or self.prediction_type
        return kind() if kind in (str, list) else None

    def resolved(self, rows: Sequence[RowT]) -> ConfigT:
        """Return the config with what the training rows decide. Unlike `rules`, this cannot give reasons."""
        return self.config

    def unlabelled(self, records: Iterable[Record], wanted: Wanted) -> Collection[int]:
        """Return the positions of a file's records that nobody has labelled yet. Those are not read as gold rows."""
        return ()

    def respeller(self, counts: Mapping[str, int]) -> Callable[[RowT], RowT]:
        """Return a function that gives a row's labels one spelling each. `counts` has the rows of each spelling."""
        return lambda row: row

    def guess(self, columns: Columns) -> Guess | None:
        """Return the task's fields if a file's rows look like this task's. `gen init` asks this."""
        return None

    def default_models(self, sample: FileSample) -> Sequence[DefaultModel]:
        """Return the models from which `gen init` picks, from the smallest to the largest."""
        if sample.is_translation:
            return [TRANSLATOR]
        return self.english_models if sample.is_english else self.multilingual_models

    def fit(self, items: Sequence[Item[RowT]]) -> BaseModel | None:
        """Return a `fitted_type` with what is learned from the training rows, apart from the model's weights."""
        return None

    def fitted_text(self) -> str | None:
        """Describe the user's text that `fitted` holds in readable form, so that an export can warn of it."""
        return None

    def warm_start(self, items: Sequence[Item[RowT]], generator: Generator, dev_rows: int) -> BaseModel | None:
        """Fit a part of the model while the rest is frozen, and return `fitted`.

        It is first called without items, to give the weights their shapes. Then the main process calls it with them.
        """
        raise NotImplementedError

    def extended(self, documents: Sequence[Document]) -> BaseModel | None:
        """Return `fitted`, updated with the documents that `gen extend` adds."""
        fitted: BaseModel | None = self.fitted
        return fitted

    def measure(self, rows: Sequence[RowT], evidence: Sequence[Any]) -> Measurements:
        """Return `measurements` with the values that the dev rows decide. A task that has this also has `decide`."""
        return self.measurements

    def decide(self, row: RowT, evidence: Any) -> PredictionT:
        """Return a row's prediction from an outcome's evidence and `measurements`, without running the model."""
        raise NotImplementedError

    def confidence(self, row: RowT, evidence: Any, prediction: PredictionT) -> float:
        """Return a prediction's estimated quality, from 0 to 1. A task that has this puts it in every outcome."""
        raise NotImplementedError

    def review_score(self, row: RowT, evidence: Any, prediction: PredictionT) -> float:
        """Return how likely it is that a row's whole prediction is right, from 0 to 1.

        Review and `gen pick` order the rows by this, so it need not be calibrated. The default is the product of every
        `score` in the prediction. Override it if the model can also be unsure of what it left out. In an ensemble,
        `evidence` is what `combine` gave.
        """
        return prod(_scores_in(to_jsonable_python(prediction)))

    @property
    def has_confidence(self) -> bool:
        """Whether every output row has a `confidence`."""
        return self.implements(Task.confidence) or self.config.review.is_on

    @property
    def has_report(self) -> bool:
        """Whether `gen evaluate --report` can write a page."""
        return self.implements(Task.report) or self.implements(Task.detailed_report)

    def baselines(self, items: Sequence[Item[RowT]]) -> Mapping[str, Sequence[PredictionT]]:
        """Return predictions that need no model, by name. `gen evaluate` prints their scores."""
        return {}

    def diagnose(self, rows: Sequence[RowT], evidence: Sequence[Any]) -> Metrics:
        """Return further figures for `gen evaluate` to print when it has run the model."""
        return {}

    def report(self, rows: Sequence[RowT], predictions: Sequence[PredictionT], metrics: Metrics) -> str:
        """Return the self-contained HTML page of `gen evaluate --report`."""
        raise NotImplementedError

    def detailed_report(
        self,
        items: Sequence[Item[RowT]],
        predictions: Sequence[PredictionT],
        confidences: Sequence[float],
        metrics: Metrics,
    ) -> str:
        """Return the report of a task that also shows neighbours or confidences, which may be missing."""
        return self.report([item.row for item in items], predictions, metrics)

    def combine(self, row: RowT, votes: Sequence[Vote[PredictionT, Self]]) -> Outcome[PredictionT]:
        """Return the outcome of an ensemble from the outcomes of its runs."""
        raise NotImplementedError

    def claims(self, row: RowT, prediction: PredictionT) -> Sequence[Claim]:
        """Return the statements that a prediction makes. `--folds` lists rows whose gold denies a confident one."""
        raise NotImplementedError

    def unsupported(self, text: str, source: str) -> set[str]:
        """Return the names and numbers of a generated text that its source lacks. `gen compare` reports them."""
        raise NotImplementedError

    def span_labels(self) -> Sequence[str]:
        """Return the labels that a span of a prediction can have. The server's page gives each a colour."""
        return ()

    def plain_use(self, model_type: str) -> PlainUse | None:
        """Return how transformers alone gives this run's predictions, if it can. The model card shows it."""
        return None

    def implements(self, method: Callable[..., Any]) -> bool:
        """Return whether this task overrides an optional method, as in `task.implements(Task.report)`."""
        return getattr(type(self), method.__name__) is not method

    @property
    def measurement_keys(self) -> dict[str, str]:
        """The config key of every measurement that this task uses, with the one that all tasks share."""
        return {**self.measured_keys, "allow_int8": "decoding.allow_int8"}

    @cached_property
    def measurements(self) -> Measurements:
        """The stored measurements. A value that is set in the config replaces the measured one."""
        given = {name: self.config.value(key) for name, key in self.measurement_keys.items()}
        return self.stored_measurements.updated(**given)

    def replaced(self, **attributes: Any) -> Self:
        """Return a copy with another `config`, `fitted` or `stored_measurements`."""
        task = copy(self)
        vars(task).pop("measurements", None)
        vars(task).update(attributes)
        return task


AnyTask = Task[Any, Any, Any]


def _scores_in(value: Any) -> Iterator[float]:
    """Yield the `score` of each outermost object that has one, so that nested alternatives do not count."""
    if isinstance(value, dict) and isinstance(value.get("score"), int | float):
        yield value["score"]
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _scores_in(part)


class Objective(Protocol[ExampleT]):
    """Provides a task's training examples and their loss."""

    example_type: type[ExampleT]  # which pydantic can store as JSON

    def examples(self, items: Sequence[Item[Any]], split: Split) -> Iterator[ExampleT]:
        """Yield the examples of some rows. At the end, log what cannot be learned and check the tokenizer."""

    def written_tokens(self, examples: Sequence[ExampleT]) -> Iterable[int]:
        """Return the tokens that the model must be able to write even if its source lacks them."""

    def source_ids(self, example: ExampleT) -> list[int]:
        """Return the tokens that the encoder reads."""

    def length(self, example: ExampleT) -> int:
        """Return the size by which examples are batched."""

    def weight(self, example: ExampleT) -> int:
        """Return the example's weight. An update's loss is divided by the sum of these weights."""

    def loss(self, examples: Sequence[ExampleT]) -> Loss:
        """Return the sum of the examples' losses."""


class Vote(NamedTuple, Generic[PredictionT, TaskT]):
    """Holds the outcome of one run of an ensemble for one row. The weights of a row's votes add up to 1."""

    weight: float
    task: TaskT
    outcome: Outcome[PredictionT]


class Claim(NamedTuple):
    """Holds one statement that a prediction makes, such as a label or an entity."""

    score: float
    is_denied: bool  # by the row's gold


class PlainUse(NamedTuple):
    """Says how to use a run with transformers alone."""

    text: str  # a Python expression of `source`, which gives the model's input
    overrides: str  # with which `gen` gives the same predictions


@runtime_checkable
class Retrieves(Protocol):
    """Marks a task whose model is shown a row's neighbours. Its row type is a `RetrievingRow`."""

    def document(self, row: Any) -> Document:
        """Return a row as a document: the text that is searched, and the text that is shown as an example."""


def check_retrieval_is_possible(task: AnyTask) -> None:
    """Refuse a `retrieval.k` above 0 for a task that would ignore it."""
    config = task.config
    if config.retrieval.k and not isinstance(task, Retrieves):
        raise GenError(
            f"retrieval.k is {config.retrieval.k}, but the task {config.task} does not use retrieval. "
            "Remove the `retrieval` settings."
        )


@runtime_checkable
class Ranks(Protocol):
    """Marks a task that can give alternatives to its best prediction."""

    def ranking_settings(self, count: int) -> dict[str, Any]:
        """Return the config values with which an outcome holds `count` alternatives."""

    def ranked(self, outcome: Outcome[Any]) -> Sequence[tuple[str, float]]:
        """Return the texts and scores of the alternatives, best first."""


@runtime_checkable
class Annotates(Protocol):
    """Marks a task whose predictions are spans, which annotation tools can show."""

    def annotation(self, row: Any, prediction: Any) -> Annotation:
        """Return a row's text with its predicted spans."""


@runtime_checkable
class Masks(Annotates, Protocol):
    """Marks a task whose spans `--output-format masked` can replace by their labels."""

    def masking_overrides(self) -> list[str]:
        """Return the overrides with which it misses fewer spans, at the price of more false ones."""


@runtime_checkable
class ChoosesLabels(Protocol):
    """Marks a task whose predictions are labels of a whole text, which annotation tools show as choices."""

    def chosen_labels(self, prediction: Any) -> list[tuple[str, float | None]]:
        """Return the labels of a prediction, with their scores. A blank row has none."""


@runtime_checkable
class FillsColumns(Protocol):
    """Marks a task that predicts several columns of a table.

    Its row's gold field maps their names to their cells. Its prediction maps them to None, or to an object with a
    `value` and a `score`.
    """

    def filled_columns(self) -> Sequence[str]:
        """Return the names of the columns."""

    def with_filled_columns(self, columns: Sequence[str]) -> Self:
        """Return the task for these columns. A file of predictions can then be scored without a config."""


class Linkage(NamedTuple):
    """Says how a task wants the rows of a table to be compared."""

    threshold: float  # a pair above it matches
    fields: Sequence[str]  # that it was trained on
    by_sound: bool
    encoder: str | None  # a sentence encoder, to find candidates by their meaning too
    scorer: TrainedScorer | None  # to choose among many candidates
    encoder_key: str  # the config key that names the encoder


@runtime_checkable
class ComparesEntries(Protocol):
    """Marks a task that `gen dedupe` can ask whether two names or records are the same."""

    def pair(self, first: Entry, second: Entry) -> Any:
        """Return the row that asks whether the two are the same."""

    def labelled(self, row: Any) -> tuple[Entry, Entry, bool]:
        """Return the two entries of a gold row, and whether they match."""

    def match_score(self, prediction: Any) -> float:
        """Return the probability of a match."""

    def linkage(self) -> Linkage:
        """Return how candidates are to be found and judged."""
