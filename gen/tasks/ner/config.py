"""The `ner` section, and the defaults that differ for this task."""

from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gen.config.schema import Config, Lengths, Name, Section, Tokens, Training
from templates.ner.settings import RecognizerSettings


class WordAndTag(Section):
    word: PositiveInt
    tag: PositiveInt

    @model_validator(mode="after")
    def _are_two_columns(self) -> Self:
        if self.word == self.tag:
            raise ValueError("the word and the tag are in two columns, counted from 1")
        return self


class NerSettings(RecognizerSettings, Section):
    columns: WordAndTag | None = None
    tags: list[Name] = Field(default=[])
    dictionary: Path | None = None
    scale: PositiveFloat | None = None
    bias: float | None = None


class NerLengths(Lengths):
    source: Tokens = 128


class NerTraining(Training):
    metric_for_best_model: str = "f1"  # the loss on dev starts to rise long before F1 stops rising


class NerConfig(Config):
    stored_files = ("ner.dictionary",)

    ner: NerSettings = NerSettings()
    lengths: NerLengths = NerLengths()
    training: NerTraining = NerTraining()

    @property
    def token_columns(self) -> WordAndTag | None:
        return self.ner.columns

    @property
    def tag_names(self) -> list[str]:
        return self.ner.tags
