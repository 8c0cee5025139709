"""Defines a text with its label or labels, and the predictions for it."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, model_serializer, model_validator

from gen.errors import GenError
from gen.io.layouts import Fields, Layout, Wanted
from gen.io.tables import normalised_name
from gen.io.values import Text, as_json, as_text, from_cell, looks_like_a_list, number_as_text
from gen.tasks.rows import RetrievingRow

# Between the labels in one cell. The first that a cell has counts.
SEPARATORS = ("\n", ";", "|", "#", ",", "\uff1b", "\uff5c", "、", "\uff0c")
_YES = ("1", "true", "yes", "y", "○", "◯", "\u3007", "◎", "●", "✓", "✔", "☑")
_NO = ("0", "false", "no", "n", "\u00d7", "✕", "✗", "☐", "-", "")
_FLAGS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_EMOJI_STYLE = "\ufe0f"  # an invisible character that may follow a check mark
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


def _one_label(value: Any) -> str:
    """Return a row's only label. It may be in a list of one."""
    if not isinstance(listed := from_cell(value), list):
        return as_label(value)
    if len(listed) != 1:
        raise ValueError("A row has one label. For several or none, set classify.multi_label: true")
    return as_label(listed[0])


def label_list(value: Any) -> list[str]:
    """Return the labels in a list or a cell, sorted and each once.

    >>> [label_list(value) for value in ("b#a", "C#; Go", '["a, b"]', [1.0], "C#", "", None)]
    [['a', 'b'], ['C#', 'Go'], ['a, b'], ['1'], ['C#'], [], []]
    """
    value = from_cell(value)
    if isinstance(value, str) and value.strip("; ") == "[]":  # from a template that joins several columns
        return []
    if isinstance(value, str):
        if looks_like_a_list(value):
            raise ValueError('Write a list in a cell as JSON, such as ["a", "b"], or as a;b')
        value = _split(value.strip())
    elif not isinstance(value, list):
        value = [] if value is None else [value]
    return sorted(set(map(as_label, value)))


def _split(cell: str) -> list[str]:
    """Split a cell at its separator. A `#` at either end, as in `C#`, is a part of the label."""
    for separator in SEPARATORS:
        parts = [part.strip() for part in cell.split(separator)]
        if len(parts) > 1 and (all(parts) or separator != "#"):
            return list(filter(None, parts))
    return [cell] if cell else []


def as_flag(value: Any) -> bool | None:
    """Return what a cell of a label's own column says, or None if it is neither a yes nor a no."""
    cell = unicodedata.normalize("NFKC", as_text(number_as_text(value)))
    return _FLAGS.get(cell.strip().lower().removesuffix(".0").removesuffix(_EMOJI_STYLE))


Label = Annotated[Text, BeforeValidator(as_label)]


class LabelledRow(RetrievingRow):
    """Holds a text and an optional second one. A subclass adds `label`."""

    input_fields = ("text",)
    gold_fields = ("label",)
    optional_input_fields = ("examples", "text_pair")
    optional_template_fields = ("text_pair",)

    text: Text = ""
    text_pair: Annotated[Text, BeforeValidator(lambda value: "" if value is None else value)] = ""

    def input_texts(self) -> dict[str, str]:
        return super().input_texts() | ({"text_pair": self.text_pair} if self.text_pair else {})

    def relabelled(self, new_label: Callable[[str], str]) -> Self:
        """Return the row with each of its labels replaced."""
        raise NotImplementedError

    @model_serializer(mode="wrap")
    def _without_an_absent_pair(self, serialize: Any) -> Any:
        """Leave out a `text_pair` that the row lacks. Runs store a digest of their serialized rows."""
        values = serialize(self)
        if not self.text_pair and "text_pair" not in self.model_fields_set:
            values.pop("text_pair", None)
        return values


class ClassifyRow(LabelledRow):
    label: Annotated[Text, BeforeValidator(_one_label)] = ""

    def gold_labels(self) -> list[str]:
        return [self.label]

    def relabelled(self, new_label: Callable[[str], str]) -> Self:
        return self.model_copy(update={"label": new_label(self.label)})


class MultiLabelRow(LabelledRow):
    label: Annotated[list[Text], BeforeValidator(label_list)] = []  # noqa: RUF012  # pydantic copies it

    def gold_labels(self) -> list[str]:
        return self.label

    def relabelled(self, new_label: Callable[[str], str]) -> Self:
        return self.model_copy(update={"label": sorted(set(map(new_label, self.label)))})

    def gold_text(self) -> str:
        return "; ".join(self.label)


class ClassPrediction(BaseModel):
    label: Label
    score: float | None = None

    def __str__(self) -> str:
        return self.label


class LabelSet(BaseModel):
    """The labels that apply to a text, the likeliest first."""

    cell_fields: ClassVar[tuple[str, ...]] = ("labels", "score")

    labels: list[ClassPrediction]

    def __str__(self) -> str:
        return "; ".join(map(str, self.labels))

    def as_cells(self) -> dict[str, str]:
        """Return the labels and their scores as two cells of a table, in the form that a training file has.

        >>> LabelSet(labels=[{"label": "b", "score": 0.9}, {"label": "a", "score": 0.61234}]).as_cells()
        {'labels': 'b;a', 'score': '0.9;0.612'}
        """
        names = [chosen.label for chosen in self.labels]
        is_plain = not any(mark in name for name in names for mark in (*SEPARATORS, "[", "{"))
        scores = ";".join(f"{chosen.score:.3g}" for chosen in self.labels if chosen.score is not None)
        return {"labels": ";".join(names) if is_plain else as_json(names), "score": scores}

    @model_validator(mode="before")
    @classmethod
    def _from_cells(cls, value: Any) -> Any:
        """Also accept plain labels, as a table or another tool has them. Those get no scores."""
        given = from_cell(value.get("labels", value) if isinstance(value, Mapping) else value)
        if isinstance(given, list) and all(isinstance(chosen, Mapping | ClassPrediction) for chosen in given):
            return {"labels": given}
        return {"labels": [{"label": label} for label in label_list(given)]}


def _label_columns(wanted: Wanted) -> list[str]:
    config: Any = wanted.source.config
    return list(config.classify.label_columns) if wanted.gold else []


def _has_label_columns(fields: Fields, wanted: Wanted) -> bool:
    return not set(map(normalised_name, fields)).isdisjoint(map(normalised_name, _label_columns(wanted)))


def _with_labels_gathered(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """Add the list of a row's labels, or None if all its cells are empty.

    The name of a column may differ from its label in case and width.
    """
    (fields,) = records
    labels = []
    is_filled_in = False
    for label in _label_columns(wanted):
        alike = (name for name in fields if normalised_name(name) == normalised_name(label))
        column = label if label in fields else next(alike, None)
        if column is None:
            raise GenError(f"no field {label!r}, which classify.label_columns names.")
        if (flag := as_flag(fields[column])) is None:
            raise GenError(
                f"field {column!r} holds {fields[column]!r}. classify.label_columns needs 1 or ○ where the label "
                "applies, and 0 or an empty cell elsewhere."
            )
        labels += [label] if flag else []
        is_filled_in |= bool(as_text(fields[column]).strip())
    yield {**fields, wanted.answer: labels if is_filled_in else None}


LABEL_COLUMNS = Layout("", _has_label_columns, _with_labels_gathered)
