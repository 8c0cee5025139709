"""The fields that a row has for the sake of retrieval."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from gen.reading.values import Text, list_from_cell, number_as_text
from retrieval import Scope

_DAY = re.compile(r"^(\d{4})(?:[-/.年](\d\d?)[-/.月](\d\d?)日?|(\d\d)(\d\d)$)")
_DATETIME = TypeAdapter(datetime)
_EXAMPLES = TypeAdapter[list[str] | None](list[Text] | None)
_LONGEST_GROUP = 1000  # characters; a server refuses a keyword of 32 kB


def _as_group(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(text := number_as_text(value), str):
        raise ValueError("retrieval.same needs a string or a number in every row")
    return text


def _as_date(value: Any) -> datetime:
    """
    >>> {_as_date(day).isoformat() for day in ["2020-01-05", "2020/1/5", "2020年1月5日", 20200105, 1578182400000]}
    {'2020-01-05T00:00:00+00:00'}
    """
    text = _DAY.sub(
        lambda day: "-".join(part.zfill(2) for part in day.groups() if part), str(number_as_text(value)).strip()
    )
    try:
        date = _DATETIME.validate_python(text)
    except ValidationError:
        raise ValueError("retrieval.earlier needs a date such as 2020-01-05 or 2020-01-05T09:30+09:00") from None
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _as_examples(value: Any) -> Any:
    try:
        return _EXAMPLES.validate_python(None if value == "" else list_from_cell(value))
    except ValueError:
        raise ValueError(
            "Examples are a list of texts, in a cell as JSON. If this column means something else, "
            'add data.fields.examples="" to pass it through'
        ) from None


class Retrieved(NamedTuple):
    """A row of the corpus that was found for another."""

    row: int | str  # a string is the id of a document in an index that gen did not make
    target: str
    score: float
    source: str = ""
    label: str | None = None


class RetrievingRow(BaseModel):
    """A task whose rows are of this kind retrieves."""

    group: Annotated[str | None, Field(max_length=_LONGEST_GROUP), BeforeValidator(_as_group)] = None
    date: Annotated[datetime | None, BeforeValidator(_as_date)] = None
    # Shown in place of the retrieved targets.
    examples: Annotated[list[Text] | None, BeforeValidator(_as_examples)] = None

    def scope(self) -> Scope:
        return Scope(self.group, round(self.date.timestamp() * 1000) if self.date else None)
