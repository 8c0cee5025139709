"""A pair with its label, and a verdict on one."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from gen.entries import entry_text
from gen.retrieving.rows import RetrievingRow
from gen.tasks.base import Text

LABELS = dict.fromkeys(["1", "1.0", "true", "yes"], True) | dict.fromkeys(["0", "0.0", "false", "no"], False)


def _as_label(value: Any) -> bool:
    if (label := LABELS.get(str(value).strip().lower())) is None:
        raise ValueError("A label is 1, true or yes for a match, and otherwise 0, false or no")
    return label


class Row(RetrievingRow):
    left: Annotated[Text, BeforeValidator(entry_text)] = ""
    right: Annotated[Text, BeforeValidator(entry_text)] = ""
    label: Annotated[bool, BeforeValidator(_as_label)] = False

    def sides(self) -> list[str]:
        """In an order that does not depend on which was given first, so neither does the score."""
        return sorted([self.left, self.right], key=lambda text: (len(text), text))


class Verdict(BaseModel):
    match: bool
    score: float | None = None
