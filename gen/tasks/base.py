"""What a task says about itself. Everything else is shared."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from gen.config.schema import Config
from gen.guessing.columns import Columns, Guess
from gen.reading.formats import FORMATS
from gen.reading.records import Format
from gen.retrieving.rows import Retrieved, RetrievingRow
from retrieval.documents import Document

if TYPE_CHECKING:
    from gen.decoding import Generator
    from gen.training.objective import Objective

RowT = TypeVar("RowT", bound=BaseModel)
PredictionT = TypeVar("PredictionT")
ConfigT = TypeVar("ConfigT", bound=Config)

AS_TEXT = "as text"  # the context in which a row is dumped for a digest: a record is then the text that it spells
Metrics = dict[str, Any]  # a JSON object, printed as it is


@dataclass(frozen=True)
class Item(Generic[RowT]):
    """A row with what was retrieved for it."""

    row: RowT
    neighbours: Sequence[Retrieved] = ()

    def nearest(self, k: int) -> Item[RowT]:
        return Item(self.row, self.neighbours[:k])


class Described(NamedTuple):
    """A row and its prediction, for a reader."""

    given: str
    gold: str
    predicted: str


class Prompt(NamedTuple):
    """Model input as text. The source and the examples each have a budget."""

    source: str
    examples: Sequence[str] = ()


class Pair(NamedTuple):
    prompt: Prompt
    target: str


@dataclass(frozen=True)
class Outcome(Generic[PredictionT]):
    prediction: PredictionT
    model_input: str
    evidence: Any = None  # for a task that can `decide` again under other settings
    is_unreadable: bool = False


class Vote(NamedTuple, Generic[PredictionT, ConfigT]):
    """What one run of an ensemble made of a row. The weights add up to 1."""

    weight: float
    config: ConfigT
    outcome: Outcome[PredictionT]


class Task(ABC, Generic[RowT, PredictionT, ConfigT]):
    """A task's module imports no torch at the top, so commands that load no model start quickly."""

    config_type: type[ConfigT]
    row_type: type[RowT]
    prediction_type: type[PredictionT]
    input_fields: ClassVar[tuple[str, ...]]
    gold_fields: ClassVar[tuple[str, ...]]
    optional_gold_fields: ClassVar[tuple[str, ...]] = ()
    metric_names: ClassVar[tuple[str, ...]]
    main_metric: ClassVar[str]
    scoring_fields: ClassVar[tuple[str, ...]]  # those that `score` reads
    english_model: ClassVar[str]  # which `gen init` proposes
    encoder_settings: ClassVar[Mapping[str, str]] = {}  # which it adds for other languages, as YAML for each section
    formats: ClassVar[Mapping[str, Format]] = FORMATS
    generates: ClassVar[bool] = False  # free text, which any engine can write
    has_report: ClassVar[bool] = False
    combines: ClassVar[bool] = False

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    @classmethod
    def retrieves(cls) -> bool:
        return issubclass(cls.row_type, RetrievingRow)

    def guess(self, columns: Columns) -> Guess | None:
        """For `gen init`: its fields, if the rows look like this task's."""
        return None

    def labels(self, row: RowT) -> list[str]:
        """For `gen check` to count."""
        return []

    def input_texts(self, row: RowT) -> dict[str, str]:
        return {field: getattr(row, field) for field in self.input_fields}

    def group_keys(self, row: RowT) -> list[Sequence[str]]:
        """Rows that share a key are held out together. Where that leaves no hold-out, the next list of keys is tried.

        The last list has one key, which is the same only for rows with the same input.
        """
        return [["\0".join(self.input_texts(row).values())]]

    def reshaped(self, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """A record's fields, with those that the task makes out of several."""
        return fields

    def resolved(self, rows: Sequence[RowT]) -> ConfigT:
        """The config with what the training rows decide, as it is stored in the run."""
        return self.config

    def document(self, row: RowT) -> Document:
        """If it `retrieves`: the text by which a row finds others and is found, and what it shows to them."""
        raise NotImplementedError

    def other_spellings(self, text: str) -> list[str]:
        """For `gen dedupe`: further ways to write an entry, by which it finds its candidates too."""
        return []

    @abstractmethod
    def objective(self, generator: Generator) -> Objective[Any]:
        """What the model is to learn from rows."""

    @abstractmethod
    def predict(self, items: Sequence[Item[RowT]], generator: Generator) -> list[Outcome[PredictionT]]:
        """One outcome per item, in order."""

    @abstractmethod
    def score(self, rows: Sequence[RowT], predictions: Sequence[PredictionT]) -> Metrics:
        """Each of `metric_names`, from 0 to 100."""

    @abstractmethod
    def tally(self, rows: Sequence[RowT], predictions: Sequence[PredictionT], metric: str) -> list[tuple[float, float]]:
        """What each row earned, and out of how much. The metric of any rows is the first sum over the second."""

    @abstractmethod
    def describe(self, row: RowT, prediction: PredictionT) -> Described: ...

    @abstractmethod
    def signature(self) -> str:
        """How `score` computes its figures."""

    def baselines(self, items: Sequence[Item[RowT]]) -> dict[str, list[PredictionT]]:
        """Predictions that need no model, by name."""
        return {}

    def tuned(self, rows: Sequence[RowT], evidence: Sequence[Any]) -> dict[str, float]:
        """The config keys that the dev rows settle once training is over. The run stores them."""
        return {}

    def decide(self, row: RowT, evidence: Any) -> PredictionT:
        """If anything is `tuned`: the prediction under this config, without the model."""
        raise NotImplementedError

    def diagnose(self, rows: Sequence[RowT], evidence: Sequence[Any]) -> Metrics:
        """What else `gen evaluate` prints when it has run the model."""
        return {}

    def combine(self, row: RowT, votes: Sequence[Vote[PredictionT, ConfigT]]) -> Outcome[PredictionT]:
        """If it `combines`: the outcome of an ensemble."""
        raise NotImplementedError

    def report(self, rows: Sequence[RowT], predictions: Sequence[PredictionT], metrics: Metrics) -> str:
        """A self-contained HTML page, if `has_report`."""
        raise NotImplementedError
