"""The `ner` section, and the defaults that differ for this task."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gen.config.schema import Config, Decoding, Lengths, Name, Section, Tokens, Training
from gen.errors import GenError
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

    def with_labels(self, labels: Iterable[str]) -> "NerConfig":
        """The config with every word and template, so that a later change of defaults cannot reach a run."""
        try:
            ner = self.ner.filled(self.language, labels)
        except ValueError as error:
            raise GenError(f"ner: {error}") from error
        if ner.loss == "paper" and "search" not in self.ner.model_fields_set:
            ner = ner.model_copy(update={"search": "exhaustive"})  # that loss does not teach the proposals
        return self.model_copy(update={"ner": ner})

    def unused_keys(self) -> Iterator[str]:
        """The keys that are set, and mean nothing to this task."""
        are_set = {
            "retrieval.k": self.retrieval.k,
            "decoding": self.decoding != Decoding(precision=self.decoding.precision),
            "training.label_smoothing_factor": self.training.label_smoothing_factor,
            "ner.unmarked": self.ner.unmarked and self.ner.loss == "paper",
        }
        return (key for key, is_set in are_set.items() if is_set)
