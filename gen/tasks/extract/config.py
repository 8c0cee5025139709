"""Defines the `extract` section, and the defaults that differ for this task."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator

from gen.config.schema import Config, Name, Probability, Section, Training, as_list

MOST_WORDS = 100
MOST_FIELDS = 100


class ExtractSettings(Section):
    fields: Annotated[list[Name], BeforeValidator(as_list)] = Field(default=[], max_length=MOST_FIELDS)
    labels: dict[Name, list[str]] = Field(default={})
    empty_rows: Literal["absent", "unlabelled"] | None = None
    max_words: Annotated[int, Field(ge=1, le=MOST_WORDS)] = 8
    line_breaks: bool = False
    overlap: bool = False
    threshold: Probability | None = None
    scale: PositiveFloat | None = None
    bias: float | None = None

    @field_validator("fields")
    @classmethod
    def _are_not_inputs(cls, fields: list[str]) -> list[str]:
        if taken := [field for field in fields if field in ("text", "context")]:
            raise ValueError(f"{taken[0]} is the name of an input; rename that column")
        return fields

    @field_validator("fields")
    @classmethod
    def _have_columns_of_their_own(cls, fields: list[str]) -> list[str]:
        columns = Counter([*fields, *(f"{field}_score" for field in fields)])
        if shared := [column for column, count in columns.items() if count > 1]:
            raise ValueError(f"two fields would be written to prediction_{shared[0]}; rename or remove one")
        return fields


class ExtractTraining(Training):
    metric_for_best_model: str = "f1"


class ExtractConfig(Config):
    head_kind = "fields"

    extract: ExtractSettings = ExtractSettings()
    training: ExtractTraining = ExtractTraining()
