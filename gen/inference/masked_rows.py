"""Makes the rows of `gen generate --output-format masked`."""

from collections.abc import Mapping
from typing import Any

from gen.config.field_templates import columns_of
from gen.datasets.fields import names_of
from gen.io.annotations.spans import Annotation
from gen.io.entries import is_row_id
from gen.io.masking.masker import Masker, spans_in, to_mask
from gen.io.values import from_cell, number_as_text
from gen.tasks.base import AnyTask
from gen.utils.console import say_once

# These hold annotations or predictions, with the names themselves or with offsets that masking makes wrong.
_ANNOTATED = ("prediction", "annotations", "completions", "predictions")


def masked_row(
    task: AnyTask, fields: Mapping[str, Any], annotation: Annotation, *, is_table: bool = False
) -> dict[str, Any]:
    """Return an input row with its text masked, and with no copy of a masked name in any other field.

    The names of the fields are masked too, unless they are a table's header or hold the text.
    """
    data = task.config.data
    field = task.row_type.input_fields[-1]
    text_columns = {field, data.fields.get(field), *columns_of(data.templates.get(field, ""))}
    gold = task.row_type.gold_fields[0]
    span_columns = {*names_of(task.row_type, gold), data.fields.get(gold), *_ANNOTATED}
    annotation = to_mask(annotation, task.config.language)
    masker = Masker.of(annotation, task.config.language)
    masked = {}
    for name, value in fields.items():
        text = number_as_text(value)
        if name in text_columns and isinstance(text, str):
            masked[name] = masker.masked(text, spans_in(text, annotation))
        elif name in span_columns and _may_hold_spans(value):
            say_once(f"The field {name} is left out of the masked rows, because it says where the names were.")
        else:
            is_counter = (name == "line" or is_row_id(name)) and str(text).isdecimal()
            masked[name] = value if is_counter else masker.masked_value(value)
    names = zip(masked, masked if is_table else masker.masked_keys(masked), strict=True)
    return {name if name in text_columns else new_name: masked[name] for name, new_name in names}


def _may_hold_spans(cell: Any) -> bool:
    """Return whether a cell is a list of something other than texts. A row's own `label` is a text, or several."""
    value = from_cell(cell)
    return isinstance(value, list) and not (value and all(isinstance(item, str) for item in value))
