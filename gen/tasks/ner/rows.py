"""Defines a text with its entities, and reads the shapes in which annotation tools write an entity."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from gen.io.annotations.spans import SPAN_NAMES
from gen.io.values import Text, list_from_cell
from gen.tasks.guessing import Columns, Guess
from gen.tasks.rows import Row
from templates.ner.spans import LabelledSpan
from templates.text.tokens import one_line

Offset = Annotated[int, Field(ge=0)]


class EntitySpan(BaseModel):
    """Holds an entity. It also reads doccano's `start_offset`, Stockmark's `span` and `type`, and a triple."""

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

    def __str__(self) -> str:
        return f"{self.text} ({self.label})"

    def stripped(self, text: str) -> LabelledSpan:
        """Return the span without surrounding whitespace, which annotators often select by accident."""
        covered = text[self.start : self.end]
        if not covered.strip():
            return LabelledSpan(self.start, self.end, self.label)
        return LabelledSpan(self.end - len(covered.lstrip()), self.start + len(covered.rstrip()), self.label)


class NerRow(Row):
    """Holds a text and its gold entities."""

    input_fields = ("text",)
    gold_fields = ("entities",)

    text: Text = ""
    entities: Annotated[list[EntitySpan], BeforeValidator(list_from_cell)] = Field(
        default=[], validation_alias=AliasChoices(*SPAN_NAMES)
    )

    @model_validator(mode="after")
    def _entities_lie_in_the_text(self) -> Self:
        rule = "Offsets count characters from 0, not bytes or UTF-16 units, and the end is exclusive"
        for entity in self.entities if "text" in self.model_fields_set else ():
            place = f"the entity at [{entity.start}, {entity.end})"
            covered = self.text[entity.start : entity.end]
            if entity.end > len(self.text):
                raise ValueError(f"{place} ends after the text, which has {len(self.text)} characters. {rule}")
            if entity.text is not None and entity.text.strip() != covered.strip():
                raise ValueError(f"{place} is given as {entity.text!r}, but the text there is {covered!r}. {rule}")
        return self

    def gold_spans(self) -> list[LabelledSpan]:
        return self.spans_of(self.entities)

    def spans_of(self, entities: Iterable[EntitySpan]) -> list[LabelledSpan]:
        """Return the distinct spans of some entities of this text, in order."""
        return sorted({entity.stripped(self.text) for entity in entities})

    def gold_text(self) -> str:
        return ", ".join(f"{self.text[start:end]} ({label})" for start, end, label in self.gold_spans())

    def gold_labels(self) -> list[str]:
        return [span.label for span in self.gold_spans()]


def as_lines(text: str) -> str:
    """Return a text with single spaces and without empty lines, as the model sees it with `ner.line_breaks`."""
    return "\n".join(filter(None, map(one_line, text.splitlines())))


def from_spacy_pair(value: Any) -> Any:
    """Convert one of spaCy's training examples, `["text", {"entities": [...]}]`, to a record."""
    match value:
        case [str(text), dict(annotations)]:
            return {"text": text, **annotations}
    return value


def guess_entities(columns: Columns) -> Guess | None:
    """Recognise a file that has a column of entities beside a text."""
    for name in sorted(columns.names, key=lambda name: name != "entities"):
        has_spans = any(_count(row.get(name)) for row in columns.rows)
        if has_spans and columns.mostly(name, lambda cell: _count(cell) is not None) and (texts := columns.texts(name)):
            return Guess({"text": columns.named("text") or texts[0], "entities": name}, "the rows have labelled spans")
    return None


def _count(value: Any) -> int | None:
    """Return the number of entities in a cell, or None if it does not hold entities."""
    try:
        return len(NerRow.model_validate({"entities": value}).entities)
    except ValidationError:
        return None
