"""A text with its label, a prediction for one, and how such a file is recognised."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from gen.io.values import Text, number_as_text
from gen.tasks.guessing import Columns, Guess
from gen.tasks.rows import RetrievingRow

_LABEL_NAMES = ("label", "category", "class", "intent", "topic", "sentiment", "ラベル", "カテゴリ", "分類")
_WHOLE_NUMBER = re.compile(r"([-+]?\d+)\.0+")


def as_label(value: Any) -> str:
    """Return the same label from every format: pandas writes 1.0 in a column with a gap, and a spreadsheet TRUE.

    >>> [as_label(value) for value in ("-1.0", -1, "2.00", "1.10", "007", "TRUE")]
    ['-1', '-1', '2', '1.10', '007', 'true']
    """
    if not (isinstance(text := number_as_text(value), str | bool) and (label := str(text).strip())):
        raise ValueError("A label is one text or number, and is not empty")
    if number := _WHOLE_NUMBER.fullmatch(label):
        return number[1]
    return label.lower() if label.lower() in ("true", "false") else label


Label = Annotated[Text, BeforeValidator(as_label)]


class ClassifyRow(RetrievingRow):
    input_fields = ("text",)
    gold_fields = ("label",)

    text: Text = ""
    label: Label = ""

    def gold_labels(self) -> list[str]:
        return [self.label]


class ClassPrediction(BaseModel):
    label: Label
    score: float | None = None

    def __str__(self) -> str:
        return self.label


def guess_labels(columns: Columns) -> Guess | None:
    """Recognise one text beside a column of a few repeated values. With a second text, the job is to write that."""
    few = [name for name in columns.names if columns.has_few_values(name)]
    named = (name for name in map(columns.named, _LABEL_NAMES) if name in few)
    label = next(named, few[0] if len(few) == 1 else None)
    texts = columns.texts(*few)
    if label and len(texts) == 1:
        return Guess({"text": texts[0], "label": label}, "one text has one of a few values beside it")
    return None
