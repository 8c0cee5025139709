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
from gen.retrieving.rows import RetrievingRow
from gen.rows import RowReader
from retrieval import Neighbour
from retrieval.documents import Document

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


class Described(NamedTuple):
    """A row and its prediction, for a reader."""

    given: str
    gold: str
    predicted: str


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
    main_metric: ClassVar[str]
    scoring_fields: ClassVar[tuple[str, ...]]  # those that `score` reads
    formats: ClassVar[Mapping[str, Format]] = {"jsonl": Format(read_records, JSONL_ENDINGS)}
    has_report: ClassVar[bool] = False

    def __init__(self, config: ConfigT) -> None:
        self.config = config

    @classmethod
    def retrieves(cls) -> bool:
        return issubclass(cls.row_type, RetrievingRow)

    def reader(self, *, gold: bool) -> RowReader[RowT]:
        fields = self.input_fields + self.gold_fields if gold else self.input_fields
        if not self.retrieves():
            return RowReader(self.row_type, fields, self.config.data.fields)
        named = {"group": self.config.retrieval.same, "date": self.config.retrieval.earlier}
        scope = {field: name for field, name in named.items() if name}
        return RowReader(self.row_type, (*fields, *scope), scope | self.config.data.fields, optional=["examples"])

    def records(self, path: Path) -> Iterator[Record]:
        """In the format that the file's ending names, or else in `data.format`, or else in the likeliest."""
        named = [name for name, format in self.formats.items() if ending(path) in format.endings]
        likely = [name for name, format in self.formats.items() if ending(path) in format.likely_endings]
        return self.formats[next(filter(None, [*named, self.config.data.format, *likely]), "jsonl")].read(path)

    def read(self, split: Literal["train", "dev", "test", "corpus"]) -> list[RowT]:
        """The rows of the files that the config names for it, if any."""
        section = "retrieval" if split == "corpus" else "data"
        paths = getattr(getattr(self.config, section), split) or []
        rows = self.reader(gold=True).read(record for path in paths for record in self.records(path))
        if paths and not rows:
            raise GenError(f"{section}.{split} has no rows: {', '.join(map(str, paths))}. Name a file with data.")
        return rows

    def resolved(self, rows: Sequence[RowT]) -> ConfigT:
        """The config with what the training rows decide, as it is stored in the run."""
        return self.config

    def document(self, row: RowT) -> Document:
        """If it `retrieves`: the text by which a row finds others and is found, and what it shows to them."""
        raise NotImplementedError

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

    def report(self, rows: Sequence[RowT], predictions: Sequence[PredictionT], metrics: Metrics) -> str:
        """A self-contained HTML page, if `has_report`."""
        raise NotImplementedError
