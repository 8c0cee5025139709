"""What a task says about itself. Everything else is shared."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, Field

from gen.config.schema import Config
from gen.errors import GenError
from gen.records import JSONL_ENDINGS, Format, Record, ending, read_records
from gen.rows import RowReader
from retrieval import Neighbour

if TYPE_CHECKING:
    from gen.decoding import Generator
    from gen.training.objective import Objective

RowT = TypeVar("RowT", bound=BaseModel)
PredictionT = TypeVar("PredictionT")
ConfigT = TypeVar("ConfigT", bound=Config)

Metrics = dict[str, Any]  # a JSON object, printed as it is
# The constraint makes pydantic read the string, and so refuse half a surrogate pair, which no tokenizer takes.
Text = Annotated[str, Field(min_length=0)]


@dataclass(frozen=True)
class Item(Generic[RowT]):
    """A row with what was retrieved for it."""

    row: RowT
    neighbours: Sequence[Neighbour] = ()

    def nearest(self, k: int) -> Item[RowT]:
        return Item(self.row, self.neighbours[:k])


class Prompt(NamedTuple):
    """Model input as text. The source may be cut; the examples never are."""

    source: str
    examples: Sequence[str] = ()


class Pair(NamedTuple):
    prompt: Prompt
    target: str


@dataclass(frozen=True)
class Outcome(Generic[PredictionT]):
    prediction: PredictionT
    model_input: str


class Task(ABC, Generic[RowT, PredictionT, ConfigT]):
    """A task's module imports no torch at the top, so commands that load no model start quickly."""

    config_type: type[ConfigT]
    row_type: type[RowT]
    prediction_type: type[PredictionT]
    input_fields: ClassVar[tuple[str, ...]]
    gold_fields: ClassVar[tuple[str, ...]]
    metric_names: ClassVar[tuple[str, ...]]
    scoring_fields: ClassVar[tuple[str, ...]]  # those that `score` reads
    formats: ClassVar[Mapping[str, Format]] = {"jsonl": Format(read_records, JSONL_ENDINGS)}
    has_report: ClassVar[bool] = False

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    def reader(self, *, gold: bool) -> RowReader[RowT]:
        fields = self.input_fields + self.gold_fields if gold else self.input_fields
        return RowReader(self.row_type, fields, self.config.data.fields)

    def records(self, path: Path) -> Iterator[Record]:
        """In the format that the file's ending names, or else in `data.format`, or else in the likeliest."""
        named = [name for name, format in self.formats.items() if ending(path) in format.endings]
        likely = [name for name, format in self.formats.items() if ending(path) in format.likely_endings]
        return self.formats[next(filter(None, [*named, self.config.data.format, *likely]), "jsonl")].read(path)

    def read(self, split: Literal["train", "dev", "test"]) -> list[RowT]:
        """The rows of `data.train`, `data.dev` or `data.test`; none if the config leaves it out."""
        paths = getattr(self.config.data, split) or []
        rows = self.reader(gold=True).read(record for path in paths for record in self.records(path))
        if paths and not rows:
            raise GenError(f"data.{split} has no rows: {', '.join(map(str, paths))}. Name a file with data.")
        return rows

    def resolved(self, rows: Sequence[RowT]) -> ConfigT:
        """The config with what the training rows decide, as it is stored in the run."""
        return self.config

    def query(self, row: RowT) -> str:
        """The text by which a row finds others and is found. Empty in a task that does not retrieve."""
        return ""

    def example(self, row: RowT) -> str:
        """What a training row shows to the rows that retrieve it."""
        return ""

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
    def signature(self) -> str:
        """How `score` computes its figures."""

    def baselines(self, items: Sequence[Item[RowT]]) -> dict[str, list[PredictionT]]:
        """Predictions that need no model, by name."""
        return {}

    def report(self, rows: Sequence[RowT], predictions: Sequence[PredictionT], metrics: Metrics) -> str:
        """A self-contained HTML page, if `has_report`."""
        raise NotImplementedError
