"""Defines the settings of the recognizer."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, field_validator, model_validator

from templates.ner.verbalizer import label_word, verbalizer

SPAN = "{span}"
LABEL = "{label}"
ARTICLE = "{a}"
MOST_WORDS = 64
_STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)
Fraction = Annotated[float, Field(ge=0, lt=1)]


class TemplateSet(BaseModel):
    """The templates for an entity and for none. Only three placeholders are special; any other brace is text."""

    model_config = _STRICT

    entity: str
    none: str

    @model_validator(mode="after")
    def _span_comes_first(self) -> Self:
        if (self.entity.count(SPAN), self.entity.count(LABEL), self.none.count(SPAN)) != (1, 1, 1):
            raise ValueError("write {span} once in each template, and {label} once in `entity`")
        opening = self.entity.partition(SPAN)[0]
        if LABEL in opening + self.none or ARTICLE in opening + self.none:
            raise ValueError("{label} and {a} belong after {span}, and only in `entity`")
        if opening != self.none.partition(SPAN)[0]:
            raise ValueError("both templates must have the same text before {span}")
        if not self.none.partition(SPAN)[2].strip():
            raise ValueError("`none` needs some words after {span}")
        return self


class RecognizerSettings(BaseModel):
    model_config = _STRICT

    labels: dict[str, str] = Field(
        default={},
        description=(
            "Maps labels to words, as in `{DIS: disease}`, or lists labels. "
            "By default, the word comes from the label's name."
        ),
    )
    templates: list[TemplateSet] = Field(
        default=[],
        description=(
            "One or more mappings with an `entity` and a `none` template. By default, those of the language are used."
        ),
    )
    max_words: Annotated[int, Field(ge=1, le=MOST_WORDS)] = Field(
        default=12,
        description="The maximum number of words in an entity. Training raises it to fit 99% of the entities.",
    )
    nested: bool = Field(default=False, description="Allow entities to overlap. Training turns it on if over 1% do.")
    search: Literal["fast", "exhaustive"] = Field(
        default="fast", description="How templates are searched. After `loss: paper`, the default is `exhaustive`."
    )
    proposer: bool | None = Field(
        default=None,
        description=(
            "Let a head on the encoder propose the spans whose templates are scored. "
            "Training turns it on for T5, BART and mBART."
        ),
    )
    threshold: Fraction = Field(
        default=0.5,
        description=(
            "The score that an entity must exceed. Training sets 0.3 with a head or a proposer. "
            "Lower it for more recall."
        ),
    )
    prune: Fraction = Field(default=0.005, description="The fast search drops spans that are less probable than this.")
    normalize: bool = Field(
        default=True,
        description="The exhaustive search averages the log-probabilities of the tokens. With `false`, it adds them.",
    )
    loss: Literal["choices", "paper"] = Field(
        default="choices",
        description=(
            "The training loss for templates. `paper` is the published one, and `choices` suits the fast search."
        ),
    )
    negative_ratio: PositiveFloat = Field(
        default=1.5, description="The number of wrong spans for each entity, with `loss: paper`."
    )
    unmarked: Fraction = Field(
        default=0, description="The fraction of the entities that the training data fails to mark."
    )
    # The published method has none of these three.
    places: bool | None = Field(
        default=None, description="Let two occurrences of the same words get different labels. Training turns it on."
    )
    context: bool | None = Field(
        default=None, description="Read each sentence with those around it. Training turns it on if rows have several."
    )
    line_breaks: bool | None = Field(
        default=None, description="Show line breaks to the model. Training turns it on if the rows have any."
    )

    @field_validator("labels", mode="before")
    @classmethod
    def _a_list_takes_default_words(cls, labels: Any) -> Any:
        return dict.fromkeys(labels, "") if isinstance(labels, list | tuple) else labels

    @field_validator("templates", mode="before")
    @classmethod
    def _one_set_needs_no_list(cls, templates: Any) -> Any:
        return [templates] if isinstance(templates, dict) else templates

    def filled(self, language: str, more_labels: Iterable[str] = ()) -> Self:
        """Return a copy with a word for every label, and with the language's templates if none were given."""
        given = dict.fromkeys(sorted(more_labels), "") | self.labels
        words = {label: word.strip() or label_word(label, language) for label, word in given.items()}
        if not words:
            raise ValueError("there are no labels. Name them, as in labels: [PER, LOC].")
        if shared := [word for word, count in Counter(words.values()).items() if count > 1]:
            labels = " and ".join(label for label, word in words.items() if word == shared[0])
            raise ValueError(f"{labels} have the same word, {shared[0]!r}. Give each its own under labels.")
        default = TemplateSet(entity=verbalizer(language).entity, none=verbalizer(language).none)
        return self.model_copy(update={"labels": words, "templates": self.templates or [default]})
