"""Source text in, target text out, with the targets of similar training rows appended (REINA)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from pydantic import ValidationInfo, field_validator

from gen.config.schema import Config, Section
from gen.decoding.postprocessing import with_closed_brackets
from gen.io.values import Text
from gen.metrics.rouge import Rouge
from gen.tasks.base import Task
from gen.tasks.guessing import Columns, Guess
from gen.tasks.rows import RetrievingRow
from gen.types import Item, Outcome, Prompt
from retrieval.documents import Document
from retrieval.words import primary_language, split_words

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.tasks.objectives import PairObjective

_SOURCE_NAMES = ["article", "document", "input", "body", "text", "本文", "記事"]
_TARGET_NAMES = ["target", "headline", "summary", "output", "title", "label", "見出し", "要約", "タイトル"]


class Seq2SeqRow(RetrievingRow):
    input_fields, gold_fields = ("source",), ("target",)

    source: Text = ""
    target: Text = ""

    def gold_labels(self) -> list[str]:
        """A target of one word, which may well be a label."""
        return [self.target] if re.fullmatch(r"[A-Za-z]+|\w{1,8}", self.target) else []


class Seq2SeqSettings(Section):
    prefix: str = ""
    lowercase_source: bool = False
    close_brackets: bool | None = None
    stem_rouge: bool = False


class Seq2SeqConfig(Config):
    generates = True

    seq2seq: Seq2SeqSettings = Seq2SeqSettings()

    @field_validator("seq2seq")
    @classmethod
    def _stem_only_english(cls, settings: Seq2SeqSettings, earlier: ValidationInfo) -> Seq2SeqSettings:
        language = earlier.data.get("target_language") or earlier.data.get("language", "en")
        if settings.stem_rouge and primary_language(language) != "en":
            raise ValueError(f"stem_rouge stems only English; turn it off for {language}")
        return settings


class Seq2Seq(Task[Seq2SeqRow, str, Seq2SeqConfig]):
    config_type, row_type, prediction_type, metric_type = Seq2SeqConfig, Seq2SeqRow, str, Rouge
    english_model = "google-t5/t5-small"

    def metric(self) -> Rouge:
        return Rouge(self.config.written_language, self.config.seq2seq.stem_rouge)

    def objective(self, generator: Generator) -> PairObjective:
        from gen.tasks.objectives import PairObjective

        return PairObjective(generator, self.config, lambda item, _: [(self._prompt(item), item.row.target)])

    def predict(self, items: Sequence[Item[Seq2SeqRow]], generator: Generator, job: Job) -> list[Outcome[str]]:
        inputs = generator.encode(list(map(self._prompt, items)), job)
        texts = [best.text for best, *_ in generator.generate(inputs, job)]
        close = self.config.seq2seq.close_brackets
        if close or (close is None and primary_language(self.config.written_language) == "ja"):
            texts = list(map(with_closed_brackets, texts))
        return [Outcome(text, each.text) for text, each in zip(texts, inputs, strict=True)]

    def document(self, row: Seq2SeqRow) -> Document:
        return Document(row.source, row.target, *row.scope())

    def guess(self, columns: Columns) -> Guess | None:
        target = columns.named(*_TARGET_NAMES)
        # Beside a headline, `source` is often the newspaper.
        names = ["source", *_SOURCE_NAMES] if columns.named("target") else _SOURCE_NAMES
        source = columns.named(*names) or next(iter(columns.texts(target)), None)
        if source and (target := target or next(iter(columns.texts(source)), None)):
            retrieval = {"retrieval": "{k: 3}   # the model is also shown the targets of 3 similar rows; 0 for none"}
            fields = {"source": source, "target": target}
            return Guess(fields, "the rows are two texts, and fit no other task", retrieval)
        return None

    def baselines(self, items: Sequence[Item[Seq2SeqRow]]) -> dict[str, list[str]]:
        language, baselines = self.config.language, {}
        if any(item.row.source for item in items):
            length = round(fmean(len(split_words(item.row.target, self.config.written_language)) for item in items))
            baselines["first_words"] = [" ".join(split_words(item.row.source, language)[:length]) for item in items]
        if any(item.neighbours for item in items):
            baselines["nearest_neighbour"] = [item.neighbours[0].target if item.neighbours else "" for item in items]
        return baselines

    def _prompt(self, item: Item[Seq2SeqRow]) -> Prompt:
        settings = self.config.seq2seq
        source = item.row.source.lower() if settings.lowercase_source else item.row.source
        return Prompt(settings.prefix + source, item.row.shown(neighbour.target for neighbour in item.neighbours))
