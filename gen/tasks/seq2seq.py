"""Source text in, target text out, with the targets of similar training rows appended (REINA)."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from pydantic import ValidationInfo, field_validator

from gen.config.schema import Config, Section
from gen.guessing.columns import Columns, Guess
from gen.metrics import rouge
from gen.reading.values import Text
from gen.retrieving.rows import RetrievingRow
from gen.tasks.base import Described, Item, Metrics, Outcome, Pair, Prompt, Task
from gen.tidying import with_closed_brackets
from retrieval.documents import Document
from retrieval.words import primary_language, split_words

if TYPE_CHECKING:
    from gen.decoding import Generator
    from gen.training.pairs import PairObjective

_SOURCE_NAMES = ["article", "document", "input", "body", "text", "本文", "記事"]
_TARGET_NAMES = ["target", "headline", "summary", "output", "title", "label", "見出し", "要約", "タイトル"]


class Row(RetrievingRow):
    source: Text = ""
    target: Text = ""


class Settings(Section):
    prefix: str = ""
    lowercase_source: bool = False
    close_brackets: bool | None = None
    stem_rouge: bool = False


class Seq2SeqConfig(Config):
    seq2seq: Settings = Settings()

    @field_validator("seq2seq")
    @classmethod
    def _stem_only_english(cls, settings: Settings, earlier: ValidationInfo) -> Settings:
        language = earlier.data.get("target_language") or earlier.data.get("language", "en")
        if settings.stem_rouge and primary_language(language) != "en":
            raise ValueError(f"stem_rouge stems only English; turn it off for {language}")
        return settings


class Seq2Seq(Task[Row, str, Seq2SeqConfig]):
    config_type = Seq2SeqConfig
    row_type = Row
    prediction_type = str
    input_fields = ("source",)
    gold_fields = scoring_fields = ("target",)
    metric_names = rouge.NAMES
    main_metric = "rouge1"
    generates = True
    english_model = "google-t5/t5-small"

    def guess(self, columns: Columns) -> Guess | None:
        target = columns.named(*_TARGET_NAMES)
        # Beside a headline, `source` is often the newspaper.
        names = ["source"] * bool(columns.named("target")) + _SOURCE_NAMES
        source = columns.named(*names) or next(iter(columns.texts(target)), None)
        if source and (target := target or next(iter(columns.texts(source)), None)):
            return Guess({"source": source, "target": target}, "the rows are two texts, and fit no other task")
        return None

    def labels(self, row: Row) -> list[str]:
        return [row.target] if len(split_words(row.target, self.config.written_language)) == 1 else []

    def document(self, row: Row) -> Document:
        return Document(row.source, row.target, *row.scope())

    def objective(self, generator: Generator) -> PairObjective:
        from gen.training.pairs import PairObjective

        return PairObjective(generator, self.config, lambda item, _: [Pair(self._prompt(item), item.row.target)])

    def predict(self, items: Sequence[Item[Row]], generator: Generator) -> list[Outcome[str]]:
        outcomes = generator.write([self._prompt(item) for item in items])
        close = self.config.seq2seq.close_brackets
        if close or (close is None and primary_language(self.config.written_language) == "ja"):
            return [Outcome(with_closed_brackets(each.prediction), each.model_input) for each in outcomes]
        return outcomes

    def score(self, rows: Sequence[Row], predictions: Sequence[str]) -> Metrics:
        targets = [row.target for row in rows]
        return rouge.rouge(targets, predictions, self.config.written_language, self.config.seq2seq.stem_rouge)

    def tally(self, rows: Sequence[Row], predictions: Sequence[str], metric: str) -> list[tuple[float, float]]:
        targets, stem = [row.target for row in rows], self.config.seq2seq.stem_rouge
        return [(each[metric], 1) for each in rouge.by_row(targets, predictions, self.config.written_language, stem)]

    def describe(self, row: Row, prediction: str) -> Described:
        return Described(row.source, row.target, prediction)

    def signature(self) -> str:
        return rouge.signature(self.config.written_language, self.config.seq2seq.stem_rouge)

    def baselines(self, items: Sequence[Item[Row]]) -> dict[str, list[str]]:
        language, baselines = self.config.language, {}
        if any(item.row.source for item in items):
            length = round(fmean(len(split_words(item.row.target, self.config.written_language)) for item in items))
            baselines["first_words"] = [" ".join(split_words(item.row.source, language)[:length]) for item in items]
        if any(item.neighbours for item in items):
            baselines["nearest_neighbour"] = [item.neighbours[0].target if item.neighbours else "" for item in items]
        return baselines

    def _prompt(self, item: Item[Row]) -> Prompt:
        settings = self.config.seq2seq
        source = item.row.source.lower() if settings.lowercase_source else item.row.source
        retrieved = [neighbour.target for neighbour in item.neighbours]
        return Prompt(settings.prefix + source, retrieved if item.row.examples is None else item.row.examples)
