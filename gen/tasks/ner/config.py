"""Defines the `ner` section, and the defaults that differ for this task."""

from pathlib import Path
from typing import Self

from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator

from gen.config.schema import BestMetric, Bias, Config, Lengths, Name, Scale, Section, Tokens, Training
from templates.ner.settings import RecognizerSettings


class WordAndTag(Section):
    """Names the two columns of a token file that are read, counted from 1."""

    word: PositiveInt
    tag: PositiveInt

    @model_validator(mode="after")
    def _are_two_columns(self) -> Self:
        if self.word == self.tag:
            raise ValueError("the word and the tag are in two columns, counted from 1")
        return self


class NerSettings(RecognizerSettings, Section):
    columns: WordAndTag | None = Field(
        default=None,
        description=(
            "The word and tag columns of a token file, counted from 1, as in `{word: 2, tag: 3}`. "
            "By default, they are detected."
        ),
    )
    tags: list[Name] = Field(
        default=[], description="The names of numbered tags, counted from 0, such as `[O, B-PER, I-PER]`."
    )
    dictionary: Path | None = Field(default=None, description="A file of known names with their labels.")
    scale: Scale = None
    bias: Bias = None

    def template_keys(self) -> list[str]:
        """Return the keys that are set to something that needs templates."""
        asks = {"templates": self.templates, "search": self.search != "fast", "loss": self.loss != "choices"}
        return [f"ner.{key}" for key, is_asked in asks.items() if is_asked]


class NerLengths(Lengths):
    source: Tokens = Field(
        default=128, description="The number of tokens in a window. A longer text is read in several."
    )


class NerTraining(Training):
    metric_for_best_model: BestMetric = "f1"  # the loss on dev starts to rise long before F1 stops rising


class NerConfig(Config):
    head_kind = "spans"
    stored_files = ("ner.dictionary",)

    ner: NerSettings = NerSettings()
    lengths: NerLengths = NerLengths()
    training: NerTraining = NerTraining()

    @field_validator("ner")
    @classmethod
    def _a_head_has_no_templates(cls, settings: NerSettings, earlier: ValidationInfo) -> NerSettings:
        training = earlier.data.get("training")
        if training and training.head and (keys := settings.template_keys()):
            raise ValueError(f"{keys[0]} is for templates, and an encoder with a head has none; remove the setting")
        return settings

    @property
    def prefers_head(self) -> bool:
        """Whether an encoder gets a head. It does not if any setting needs templates."""
        return not self.ner.template_keys()

    @property
    def proposed_spans(self) -> tuple[list[str], bool]:
        return list(self.ner.labels) if self.ner.proposer else [], self.ner.nested

    @property
    def token_columns(self) -> WordAndTag | None:
        return self.ner.columns

    @property
    def tag_names(self) -> list[str]:
        return self.ner.tags
