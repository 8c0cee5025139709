"""Reads the fields that an annotation tool holds as spans, and leaves out the rows that are not filled in yet."""

from collections.abc import Iterator

from gen.errors import GenError
from gen.io.annotations.label_studio import LABEL_STUDIO, LABEL_STUDIO_FLAT
from gen.io.annotations.tools import DOCCANO, DOCCANO_EXPORT, plain_spans
from gen.io.layouts import Fields, Layout, LeftOut, Wanted
from gen.tasks.extract.rows import is_empty_cell
from gen.tasks.extract.values import same_value

_SPAN_KEYS = ("entities", "label")


def _has_spans(fields: Fields, wanted: Wanted) -> bool:
    keys = [key for key in _SPAN_KEYS if key not in wanted.source.config.extract.fields]
    return wanted.gold and wanted.text in fields and any(isinstance(fields.get(key), list) for key in keys)


def _from_spans(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """A span whose label is a field gives that field's value. A field with no span keeps its cell, if it has one."""
    (fields,) = records
    config = wanted.source.config
    values = dict[str, str]()
    for span in next(filter(None, (plain_spans(fields.get(key)) for key in _SPAN_KEYS)), []):
        value = fields[wanted.text][span["start"] : span["end"]]
        first = values.setdefault(span["label"], value)
        if span["label"] in config.extract.fields and not same_value(first, value, config.language):
            raise GenError(f"{span['label']} is marked as {first!r} and as {value!r}, but a field has one value.")
    yield {**fields, **{field: values.get(field, fields.get(field)) for field in config.extract.fields}}


def _skips_empty_rows(fields: Fields, wanted: Wanted) -> bool:
    settings = wanted.source.config.extract
    return wanted.gold and settings.empty_rows == "unlabelled" and bool(settings.fields) and "values" not in fields


def _unless_empty(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    cells = (records[0].get(field) for field in wanted.source.config.extract.fields)
    if all(map(is_empty_cell, cells)):
        raise LeftOut("no field is filled in (extract.empty_rows)")
    yield records[0]


LAYOUTS = (
    LABEL_STUDIO,
    LABEL_STUDIO_FLAT,
    DOCCANO,
    DOCCANO_EXPORT,
    Layout("", _has_spans, _from_spans),
    Layout("", _skips_empty_rows, _unless_empty),
)
