"""A pair with its label, and a verdict on one."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, FieldSerializationInfo, field_serializer

from gen.entries import Entry, arranged, as_entry, entry_text
from gen.reading.values import Text
from gen.retrieving.rows import RetrievingRow
from gen.tasks.base import AS_TEXT

LABELS = dict.fromkeys(["1", "1.0", "true", "yes"], True) | dict.fromkeys(["0", "0.0", "false", "no"], False)


def _as_label(value: Any) -> bool:
    if (label := LABELS.get(str(value).strip().lower())) is None:
        raise ValueError("A label is 1, true or yes for a match, and otherwise 0, false or no")
    return label


class Row(RetrievingRow):
    left: Annotated[Text | dict[Text, Text], BeforeValidator(as_entry)] = ""
    right: Annotated[Text | dict[Text, Text], BeforeValidator(as_entry)] = ""
    label: Annotated[bool, BeforeValidator(_as_label)] = False

    @field_serializer("left", "right")
    def _entry(self, entry: Entry, info: FieldSerializationInfo) -> Entry:
        return entry_text(entry) if info.context == AS_TEXT else entry

    def sides(self, order: Sequence[str] = ()) -> list[Entry]:
        """As they are compared. Which was given first makes no difference, so neither does it to the score."""
        left, right = arranged(self.left, order), arranged(self.right, order)
        if isinstance(left, dict) and isinstance(right, dict):
            first = min(list(left), list(right))
            if [name for name in left if name in right] != [name for name in right if name in left]:
                left, right = arranged(left, [*order, *first]), arranged(right, [*order, *first])
        return sorted([left, right], key=lambda entry: (len(text := entry_text(entry)), text))


class Verdict(BaseModel):
    match: bool
    score: float | None = None
