"""What a task is: a small core, and protocols for whatever else it can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Protocol,
    TypeVar,
    get_origin,
    runtime_checkable,
)

from pydantic import BaseModel

from gen.config.schema import Config
from gen.io.annotations.spans import Annotation
from gen.io.entries import Entry
from gen.io.formats import FORMATS
from gen.io.layouts import Layout
from gen.io.records import Format
from gen.metrics.base import Metric
from gen.tasks.guessing import Columns, Guess
from gen.tasks.rows import Row
from gen.types import Item, Metrics, Outcome
from retrieval.documents import Document

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel

    from gen.decoding.generator import Generator, Job
    from gen.linkage.trained import TrainedScorer

RowT = TypeVar("RowT", bound=Row)
PredictionT = TypeVar("PredictionT")
ConfigT = TypeVar("ConfigT", bound=Config)
ExampleT = TypeVar("ExampleT")
Split = Literal["train", "dev"]


class Task(ABC, Generic[RowT, PredictionT, ConfigT]):
    """How a row becomes model input and a target, and how the model's scores become a prediction.

    A task's module imports no torch at the top, so that commands which load no model start quickly.
    """

    config_type: type[ConfigT]
    row_type: type[RowT]
    prediction_type: type[PredictionT]
    metric_type: ClassVar[type[Metric[Any, Any]]]
    formats: ClassVar[Mapping[str, Format]] = FORMATS
    layouts: ClassVar[Sequence[Layout]] = ()
    decoding_keys: ClassVar[Sequence[str]] = ()  # that bear on it, if it writes no free text
    prediction_cost: ClassVar[float] = 2.5  # of a row, in forward passes of its training examples

    def __init__(self, config: ConfigT, fitted: Any = None) -> None:
        self.config, self.fitted = config, fitted

    def metric(self) -> Metric[Any, Any]:
        return self.metric_type()

    def resolved(self, rows: Sequence[RowT]) -> ConfigT:
        """The config with what the training rows decide, as it is stored in the run."""
        return self.config

    def blank_prediction(self) -> Any:
        """Return the prediction for a blank row: `""` for a text, `[]` for a list, and otherwise None."""
        kind: Any = get_origin(self.prediction_type) or self.prediction_type
        return kind() if kind in (str, list) else None

    @abstractmethod
    def objective(self, generator: Generator) -> Objective[Any]:
        """What the model is to learn from rows."""

    @abstractmethod
    def predict(self, items: Sequence[Item[RowT]], generator: Generator, job: Job) -> list[Outcome[PredictionT]]:
        """One outcome per item, in order. Several threads may call this at once."""


AnyTask = Task[Any, Any, Any]


class Objective(Protocol[ExampleT]):
    """A task's training examples and their loss."""

    example_type: type[ExampleT]  # which pydantic can store as JSON

    def examples(self, items: Sequence[Item[Any]], split: Split) -> Iterator[ExampleT]:
        """The examples of some rows. At the end it logs what cannot be learned, and checks the tokenizer's coverage."""

    def written_tokens(self, examples: Sequence[ExampleT]) -> Iterable[int]:
        """The tokens that the model must be able to write whatever its source holds."""

    def source_ids(self, example: ExampleT) -> list[int]:
        """What the encoder reads."""

    def length(self, example: ExampleT) -> int:
        """The size by which examples are batched."""

    def weight(self, example: ExampleT) -> int:
        """The example's part in the sum by which an update's loss is divided."""

    def loss(self, model: PreTrainedModel, examples: Sequence[ExampleT]) -> Tensor:
        """The sum of the examples' losses."""


@runtime_checkable
class Retrieves(Protocol):
    """A task whose rows are shown their neighbours. Its row is a `RetrievingRow`."""

    def document(self, row: Any) -> Document:
        """The text by which a row finds others and is found, and what it shows to them."""


@runtime_checkable
class Fits(Protocol):
    """A task that learns more from its rows than the model's weights. The run stores that, as the task's `fitted`."""

    fitted_type: ClassVar[type[BaseModel]]

    def fit(self, items: Sequence[Item[Any]]) -> BaseModel:
        """What the training rows teach."""


@runtime_checkable
class Extends(Protocol):
    """A task that `Fits` to the rows that it retrieves from."""

    def extended(self, documents: Sequence[Document]) -> BaseModel:
        """Its `fitted`, which may be None, with what further rows to retrieve from teach."""


@runtime_checkable
class Grounds(Protocol):
    """A task whose predictions are texts that may state what their source does not."""

    def unsupported(self, text: str, source: str) -> set[str]:
        """The names and numbers of a text that the source lacks."""


@runtime_checkable
class HasBaselines(Protocol):
    def baselines(self, items: Sequence[Item[Any]]) -> Mapping[str, Sequence[Any]]:
        """Predictions that need no model, by name."""


@runtime_checkable
class Tunes(Protocol[ConfigT]):
    """A task with settings, such as a threshold, that the dev rows settle."""

    config: ConfigT

    def tuned(self, rows: Sequence[Any], evidence: Sequence[Any]) -> ConfigT:
        """The config with those settings. The run stores them."""

    def decide(self, row: Any, evidence: Any) -> Any:
        """The prediction under this task's config, from an outcome's evidence and without the model."""


@runtime_checkable
class Diagnoses(Protocol):
    def diagnose(self, rows: Sequence[Any], evidence: Sequence[Any]) -> Metrics:
        """What else `gen evaluate` prints when it has run the model."""


class Vote(NamedTuple, Generic[PredictionT, ConfigT]):
    """What one run of an ensemble made of a row. The weights add up to 1."""

    weight: float
    config: ConfigT
    outcome: Outcome[PredictionT]


@runtime_checkable
class Combines(Protocol):
    def combine(self, row: Any, votes: Sequence[Vote[Any, Any]]) -> Outcome[Any]:
        """The outcome of an ensemble."""


@runtime_checkable
class Ranks(Protocol):
    """A task that can give other predictions than its best."""

    def ranking(self, count: int) -> Config:
        """The config under which an outcome holds so many."""

    def ranked(self, outcome: Outcome[Any]) -> Sequence[tuple[str, float]]:
        """Their texts and scores, best first."""


class PlainUse(NamedTuple):
    text: str  # a Python expression, of `source`
    overrides: str  # under which gen does no more than that


@runtime_checkable
class RunsPlainly(Protocol):
    def plain_use(self, model_type: str) -> PlainUse | None:
        """How transformers alone gives a run's predictions, if it can."""


@runtime_checkable
class Contradicts(Protocol):
    """A task whose predictions can show that a gold label is wrong."""

    def contradiction(self, row: Any, prediction: Any) -> float:
        """How sure the prediction is of something that the gold denies, from 0 to 1."""


@runtime_checkable
class Reports(Protocol):
    def report(self, rows: Sequence[Any], predictions: Sequence[Any], metrics: Metrics) -> str:
        """The self-contained HTML page of `gen evaluate --report`."""


@runtime_checkable
class Annotates(Protocol):
    """A task whose predictions are spans, which annotation tools can show."""

    def annotation(self, row: Any, prediction: Any) -> Annotation: ...


@runtime_checkable
class Guesses(Protocol):
    """A task that `gen init` can propose."""

    def guess(self, columns: Columns) -> Guess | None:
        """Its fields, if the rows look like this task's."""


class Linkage(NamedTuple):
    """How a task would have the rows of a table compared."""

    threshold: float  # a pair above it matches
    fields: Sequence[str]  # that it was trained on
    by_sound: bool
    encoder: str | None  # of sentences, to find candidates by their meaning too
    scorer: TrainedScorer | None  # to choose among many candidates


@runtime_checkable
class ComparesEntries(Protocol):
    """A task that `gen dedupe` can ask whether two names or records are the same."""

    def pair(self, first: Entry, second: Entry) -> Any:
        """The row that asks it."""

    def labelled(self, row: Any) -> tuple[Entry, Entry, bool]:
        """The two entries of a gold row, and whether they match."""

    def match_score(self, prediction: Any) -> float: ...

    def linkage(self) -> Linkage: ...
