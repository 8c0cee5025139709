"""Defines a text with the values of its fields, and the prediction for one."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from gen.io.values import Text, as_text, number_as_text
from gen.tasks.rows import Row, is_blank

CONTEXTS_TRUNCATED = "context[|s]", "[was|were] truncated to a quarter of lengths.source."
_NO_VALUE = re.compile(r"[-–—―－ー]+|(?i:#?n/a)|nan|NaN|#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")


def as_value(cell: Any) -> str:
    """Return a cell as the text of a value, which is empty for an absent field.

    >>> [as_value(cell) for cell in (" Acme ", 1200.0, None, True, ["Acme"], [], "N/A", "-")]
    ['Acme', '1200', '', 'true', 'Acme', '', '', '']
    """
    if isinstance(cell, list) and len(cell) <= 1:
        cell = cell[0] if cell else None
    if isinstance(cell, list | dict):
        raise ValueError("A field has one value. To find several values of one kind, use the task ner")
    text = as_text(number_as_text(cell)).strip()
    return "" if is_blank(text) or _NO_VALUE.fullmatch(text) else text


def is_empty_cell(cell: Any) -> bool:
    """Return whether nothing is written in a cell. `N/A` shows that somebody has looked at the row."""
    return cell in (None, []) or is_blank(str(cell))


def _as_score(cell: Any) -> Any:
    """Accept a score as a spreadsheet saves it, which may be with a decimal comma."""
    return (cell.strip().replace(",", ".") or None) if isinstance(cell, str) else cell


Value = Annotated[Text, BeforeValidator(as_value)]


class ExtractRow(Row):
    """Holds a text, what else the model may read, and the gold value of each field."""

    input_fields = ("text",)
    gold_fields = ("values",)
    optional_input_fields = ("context",)
    optional_template_fields = ("context",)

    text: Text = ""
    context: Annotated[Text, BeforeValidator(lambda cell: "" if cell is None else cell)] = ""
    values: dict[str, Value] = Field(default={})

    @classmethod
    def reshaped(cls, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """Show the fields of a row that gen wrote as columns too, so that `gen init` finds them."""
        return {**fields["values"], **fields} if isinstance(fields.get("values"), dict) else fields

    def input_texts(self) -> dict[str, str]:
        return {"text": self.text} | ({"context": self.context} if self.context else {})

    def is_blank(self) -> bool:
        return is_blank(self.text)

    def filled(self) -> dict[str, str]:
        """Return the values of the fields that are not absent."""
        return {field: value for field, value in self.values.items() if value}

    def gold_text(self) -> str:
        return ", ".join(f"{field}: {value}" for field, value in self.filled().items())

    def gold_labels(self) -> list[str]:
        return list(self.filled())


class FieldValue(BaseModel):
    """Holds the predicted value of one field. It is `text[start:end]`, or a label, which has no offsets."""

    value: Text
    start: int | None = None
    end: int | None = None
    score: Annotated[float | None, BeforeValidator(_as_score)] = None

    @model_validator(mode="before")
    @classmethod
    def _from_plain_value(cls, given: Any) -> Any:
        """Accept another tool's prediction, which is only the value, and a cell with spaces around the value.

        >>> FieldValue.model_validate({"value": " ", "score": " 0,5"})
        FieldValue(value='', start=None, end=None, score=0.5)
        """
        fields = given if isinstance(given, dict | BaseModel) else {"value": given}
        if isinstance(fields, dict) and isinstance(fields.get("value"), str) and fields.get("start") is None:
            return fields | {"value": fields["value"].strip()}
        return fields

    def __str__(self) -> str:
        return self.value


FieldValues = dict[str, FieldValue | None]
