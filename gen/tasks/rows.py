"""Defines the base class of every task's row, and the fields that a row needs for retrieval."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

import regex
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from gen.io.values import Text, list_from_cell, number_as_text
from retrieval import Scope

AS_TEXT = "as text"  # the context in which a row is dumped for a digest: a record is then the text that it spells
_DAY = re.compile(r"^(\d{4})(?:[-/.年](\d\d?)[-/.月](\d\d?)日?|(\d\d)(\d\d)$)")
_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Default_Ignorable_Code_Point}]")
_DATETIME = TypeAdapter(datetime)
_EXAMPLES = TypeAdapter[list[str] | None](list[Text] | None)
_MAX_SHOWN_CHARACTERS = 200
_MAX_GROUP_CHARACTERS = 1000  # a search server refuses a keyword of 32 kB


def is_blank(text: str) -> bool:
    """Return whether a text has only whitespace and invisible characters.

    >>> is_blank(" \\u3000\\u200b"), is_blank("-")
    (True, False)
    """
    return not _VISIBLE.search(text)


def _as_group(value: Any) -> str:
    """Convert the value of the column that `retrieval.same` names to a text."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(text := number_as_text(value), str):
        raise ValueError("retrieval.same needs a string or a number in every row")
    return text


def _as_date(value: Any) -> datetime:
    """Parse a date or a timestamp. A value without a time zone is taken as UTC.

    >>> {_as_date(day).isoformat() for day in ["2020-01-05", "2020/1/5", "2020年1月5日", 20200105, 1578182400000]}
    {'2020-01-05T00:00:00+00:00'}
    """
    given = str(number_as_text(value)).strip()
    text = _DAY.sub(lambda day: "-".join(part.zfill(2) for part in day.groups() if part), given)
    try:
        date = _DATETIME.validate_python(text)
    except ValidationError:
        raise ValueError("retrieval.earlier needs a date such as 2020-01-05 or 2020-01-05T09:30+09:00") from None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _as_examples(value: Any) -> Any:
    """Parse a row's `examples` into a list of texts, or None for an empty cell."""
    try:
        return _EXAMPLES.validate_python(None if value == "" else list_from_cell(value))
    except ValueError:
        raise ValueError(
            "Examples are a list of texts, in a cell as JSON. If this column means something else, "
            'add data.fields.examples="" to pass it through'
        ) from None


class Row(BaseModel):
    """Holds the fields that a task reads from a record. Every field needs a default, since a file may lack some.

    Example:
        >>> class NameRow(Row):
        ...     input_fields = ("name",)
        ...     gold_fields = ("reading",)
        ...     name: Text = ""
        ...     reading: Text = ""
        >>> NameRow(name="山田").input_texts()
        {'name': '山田'}
    """

    input_fields: ClassVar[tuple[str, ...]]
    gold_fields: ClassVar[tuple[str, ...]]
    optional_input_fields: ClassVar[tuple[str, ...]] = ()
    optional_gold_fields: ClassVar[tuple[str, ...]] = ()
    optional_template_fields: ClassVar[tuple[str, ...]] = ()  # optional input fields that `data.templates` may build

    @classmethod
    def reshaped(cls, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return a record's fields. A subclass adds the fields that it builds from several columns."""
        return fields

    def input_texts(self) -> dict[str, str]:
        """Return the text of each input field."""
        return {field: getattr(self, field) for field in self.input_fields}

    def is_blank(self) -> bool:
        """Return whether the row has no input. The model is not run on such a row."""
        return all(map(is_blank, self.input_texts().values()))

    def gold_text(self) -> str:
        """Return the correct prediction as a report shows it."""
        return " ".join(str(getattr(self, field)) for field in self.gold_fields)

    def target_text(self) -> str:
        """Return the text that the model should write, from which the recipe chooses `lengths.target`."""
        return self.gold_text()

    def in_brief(self) -> dict[str, str]:
        """Return the row as it was read, with long texts truncated, for a person to check."""
        texts = self.input_texts() | {self.gold_fields[0]: self.gold_text()}
        limit = _MAX_SHOWN_CHARACTERS
        return {name: text if len(text) <= limit else f"{text[:limit]}…" for name, text in texts.items()}

    def gold_labels(self) -> list[str]:
        """Return the row's gold labels, which `gen check` counts."""
        return []

    def group_keys(self) -> list[Sequence[str]]:
        """Return lists of keys. Rows that share a key are held out together.

        If one list leaves no hold-out, the next is tried. The last list has one key, which is the same only for rows
        with the same input.
        """
        return [["\0".join(self.input_texts().values())]]


class RetrievingRow(Row):
    """Adds the fields that a task needs to retrieve examples for a row."""

    optional_input_fields: ClassVar[tuple[str, ...]] = ("examples",)

    group: Annotated[str | None, Field(max_length=_MAX_GROUP_CHARACTERS), BeforeValidator(_as_group)] = None
    date: Annotated[datetime | None, BeforeValidator(_as_date)] = None
    examples: Annotated[list[Text] | None, BeforeValidator(_as_examples)] = None

    def scope(self) -> Scope:
        """Return the group and the date, in milliseconds, that limit which neighbours the row may get."""
        return Scope(self.group, round(self.date.timestamp() * 1000) if self.date else None)

    def shown(self, retrieved: Iterable[str]) -> list[str]:
        """Return the examples that the model sees: those given in the row, or the retrieved ones if it has none."""
        return list(retrieved) if self.examples is None else self.examples
