"""A text with its entities, from the JSON of the usual annotation tools."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from gen.reading.values import Text, list_from_cell
from templates.entities import Mark

Offset = Annotated[int, Field(ge=0)]


class Span(BaseModel):
    """Ours and spaCy's `start, end, label`, doccano's `start_offset`, Stockmark's `name, span, type`, or a triple."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    start: Offset = Field(validation_alias=AliasChoices("start", "start_offset"))
    end: Offset = Field(validation_alias=AliasChoices("end", "end_offset"))
    text: Text | None = Field(default=None, validation_alias=AliasChoices("text", "name"))
    label: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = Field(
        validation_alias=AliasChoices("label", "type")
    )
    score: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _other_shapes(cls, given: Any) -> Any:
        if isinstance(given, list | tuple) and len(given) == 3:
            return dict(zip(("start", "end", "label"), given, strict=True))
        if not isinstance(given, Mapping):
            raise ValueError('An entity is {"start": 0, "end": 5, "label": "PER"} or [0, 5, "PER"]')
        if isinstance(span := given.get("span"), list | tuple) and len(span) == 2:
            return {**given, "start": span[0], "end": span[1]}
        return given

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.end <= self.start:
            raise ValueError("The end is exclusive, and must be after the start")
        return self

    def mark(self, text: str) -> Mark:
        """Without the whitespace that a drag of the mouse takes along."""
        covered = text[self.start : self.end]
        if not covered.strip():
            return Mark(self.start, self.end, self.label)
        return Mark(self.end - len(covered.lstrip()), self.start + len(covered.rstrip()), self.label)


class Row(BaseModel):
    text: Text = ""
    entities: Annotated[list[Span], BeforeValidator(list_from_cell)] = Field(
        default=[], validation_alias=AliasChoices("entities", "ents", "spans", "label", "labels")
    )

    @model_validator(mode="after")
    def _entities_lie_in_the_text(self) -> Self:
        rule = "Offsets count characters from 0, not bytes or UTF-16 units, and the end is exclusive"
        for entity in self.entities if "text" in self.model_fields_set else ():
            place, covered = f"the entity at [{entity.start}, {entity.end})", self.text[entity.start : entity.end]
            if entity.end > len(self.text):
                raise ValueError(f"{place} ends after the text, which has {len(self.text)} characters. {rule}")
            if entity.text is not None and entity.text.strip() != covered.strip():
                raise ValueError(f"{place} is given as {entity.text!r}, but the text there is {covered!r}. {rule}")
        return self

    def marks(self, spans: list[Span] | None = None) -> list[Mark]:
        """The gold entities, or other spans of this text, in order and each once."""
        return sorted({span.mark(self.text) for span in (self.entities if spans is None else spans)})


def from_spacy_pair(value: Any) -> Any:
    """spaCy's training examples are `["text", {"entities": [...]}]`."""
    match value:
        case [str(text), dict(annotations)]:
            return {"text": text, **annotations}
    return value
