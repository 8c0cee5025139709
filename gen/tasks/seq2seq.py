"""Source text in, target text out, with the targets of similar training rows appended (REINA)."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from operator import not_
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, TypeGuard

import regex
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from gen.config.schema import Config, Section
from gen.decoding.postprocessing import with_closed_brackets
from gen.io.formats import FORMATS
from gen.io.layouts import Fields, Layout, Wanted
from gen.io.parallel import PARALLEL
from gen.io.values import Text, list_from_cell
from gen.metrics.rouge import Rouge
from gen.tasks.base import Task
from gen.tasks.guessing import Columns, Guess
from gen.tasks.rows import RetrievingRow
from gen.types import Item, Outcome, Prompt
from retrieval.documents import Document
from retrieval.words import UNSPACED, primary_language, split_words

if TYPE_CHECKING:
    from gen.decoding.generator import Generator, Job
    from gen.tasks.objectives import PairObjective

_SOURCE_NAMES = ["article", "document", "input", "body", "text", "本文", "記事"]
_TARGET_NAMES = ["target", "headline", "summary", "output", "title", "label", "見出し", "要約", "タイトル"]
# As parts of a name, such as `source_text`.
_SOURCE_WORDS = ("source", "src", "input", "prompt", "question", "query", "原文")
_TARGET_WORDS = ("target", "tgt", "output", "summary", "response", "reply", "answer", "completion", "reference", "訳文")
_NOT_TARGETS = re.compile(r"question|query|author|user|(user)?name|description|lang(uage)?|address|city|email|質問")
_AFTER_UNSPACED = regex.compile(rf"(?<={UNSPACED}|[。！？」])\0", regex.V1)


class Seq2SeqRow(RetrievingRow):
    input_fields, gold_fields, optional_gold_fields = ("source",), ("target",), ("other_targets",)

    source: Text = ""
    target: Text = ""
    # Left out of a dump when empty, since runs store digests of their rows.
    other_targets: Annotated[list[Text], BeforeValidator(list_from_cell)] = Field(default=[], exclude_if=not_)

    def gold_labels(self) -> list[str]:
        """A target of one word, which may well be a label."""
        return [self.target] if re.fullmatch(r"[A-Za-z]+|\w{1,8}", self.target) else []


def _from_lists(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """A source that is a list of sentences is joined. Of a list of targets, the first is the one to learn."""
    fields = dict(records[0])
    source, target = (wanted.name(field) if wanted.name(field) in fields else field for field in ("source", "target"))
    if _are_texts(sentences := fields.get(source)):
        fields[source] = _AFTER_UNSPACED.sub("", "\0".join(map(str.strip, sentences))).replace("\0", " ")
    if _are_texts(references := fields.get(target)):
        fields[target], *fields["other_targets"] = references
    yield fields


def _are_texts(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and bool(value) and all(isinstance(each, str) and "\0" not in each for each in value)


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
    formats = FORMATS | {"parallel": PARALLEL}
    layouts = (Layout("", lambda *_: True, _from_lists),)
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
        """Names count before lengths. With no name to go by, the file must have just two texts."""
        target = columns.named(*_TARGET_NAMES) or columns.with_word(*_TARGET_WORDS)
        # Beside a headline, `source` is often the newspaper.
        is_paired = target and target == columns.with_word(*_TARGET_WORDS[:3])
        source = (is_paired and columns.with_word(*_SOURCE_WORDS[:3])) or columns.named(*_SOURCE_NAMES)
        source = source or (target and columns.with_word(*_SOURCE_WORDS[1:])) or next(iter(columns.texts(target)), None)
        if not target and len(others := columns.texts(source, columns.named("source"))) == 1:
            target = None if _NOT_TARGETS.fullmatch(others[0].casefold()) else others[0]
        if not (source and target and source != target and columns.joined(target).strip()):
            return None
        retrieval = {"retrieval": "{k: 3}   # the model is also shown the targets of 3 similar rows; 0 for none"}
        return Guess(
            {"source": source, "target": target},
            "the rows are two texts, and fit no other task",
            retrieval,
            writes="target",
        )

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
