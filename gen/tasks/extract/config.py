"""Defines the `extract` section, and the defaults that differ for this task."""

from collections import Counter
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from gen.config.schema import BestMetric, Bias, Config, Name, Probability, Scale, Section, Training, as_list

MOST_WORDS = 100
MOST_FIELDS = 100


class ExtractSettings(Section):
    fields: Annotated[list[Name], BeforeValidator(as_list)] = Field(
        default=[], max_length=MOST_FIELDS, description="The columns to fill in. Training needs at least one."
    )
    labels: dict[Name, list[str]] = Field(
        default={},
        description=(
            "The fields that are labels instead of spans, with their values. Training finds them. "
            "If you name any, as in `{category: []}`, all others are spans."
        ),
    )
    empty_rows: Literal["absent", "unlabelled"] | None = Field(
        default=None,
        description=(
            "What a training row with no values means: they are `absent` from its text, or the row is `unlabelled`. "
            "The default is `absent`, but training stops if such rows look unlabelled."
        ),
    )
    max_words: Annotated[int, Field(ge=1, le=MOST_WORDS)] = Field(
        default=8, description="The maximum number of words in a value. Training raises it to fit 99% of the values."
    )
    line_breaks: bool = Field(
        default=False, description="Show line breaks to the model. Training turns it on if the rows have any."
    )
    overlap: bool = Field(
        default=False, description="Allow two fields to share words. Training turns it on if over 1% of the rows do."
    )
    threshold: Probability | None = Field(
        default=None,
        description=(
            "The probability that a value needs when it is compared with no value. The default is 0.5. "
            "Lower it to fill in more cells."
        ),
    )
    scale: Scale = None
    bias: Bias = None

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
    metric_for_best_model: BestMetric = "f1"


class ExtractConfig(Config):
    head_kind = "fields"

    extract: ExtractSettings = ExtractSettings()
    training: ExtractTraining = ExtractTraining()
