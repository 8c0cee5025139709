"""The settings of the recognizer. docs/config.md explains each."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, field_validator, model_validator

from templates.ner.verbalizer import label_word, verbalizer

SPAN, LABEL, ARTICLE = "{span}", "{label}", "{a}"
MOST_WORDS = 64
_STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)
Share = Annotated[float, Field(ge=0, lt=1)]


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

    labels: dict[str, str] = {}  # to their words; an empty word means the default
    templates: list[TemplateSet] = []
    max_words: Annotated[int, Field(ge=1, le=MOST_WORDS)] = 12
    nested: bool = False
    search: Literal["fast", "exhaustive"] = "fast"
    proposer: bool | None = None  # by default, the model's is used if it has one
    threshold: Share = 0.5
    prune: Share = 0.005
    normalize: bool = True
    loss: Literal["choices", "paper"] = "choices"
    negative_ratio: PositiveFloat = 1.5
    unmarked: Share = 0
    # The published method has none of these three.
    places: bool | None = None
    context: bool | None = None
    line_breaks: bool | None = None

    @field_validator("labels", mode="before")
    @classmethod
    def _a_list_takes_default_words(cls, labels: Any) -> Any:
        return dict.fromkeys(labels, "") if isinstance(labels, list | tuple) else labels

    @field_validator("templates", mode="before")
    @classmethod
    def _one_set_needs_no_list(cls, templates: Any) -> Any:
        return [templates] if isinstance(templates, dict) else templates

    def filled(self, language: str, more_labels: Iterable[str] = ()) -> Self:
        """The settings with the language's templates if there are none, and a word for every label."""
        given = dict.fromkeys(sorted(more_labels), "") | self.labels
        words = {label: word.strip() or label_word(label, language) for label, word in given.items()}
        if not words:
            raise ValueError("there are no labels. Name them, as in labels: [PER, LOC].")
        if shared := [word for word, count in Counter(words.values()).items() if count > 1]:
            labels = " and ".join(label for label, word in words.items() if word == shared[0])
            raise ValueError(f"{labels} have the same word, {shared[0]!r}. Give each its own under labels.")
        default = TemplateSet(entity=verbalizer(language).entity, none=verbalizer(language).none)
        return self.model_copy(update={"labels": words, "templates": self.templates or [default]})
