"""What Prodigy's and doccano's rows need beyond the names that a task's row already takes."""

from collections.abc import Iterator
from typing import Any

from gen.errors import GenError
from gen.io.annotations.spans import SPAN_NAMES, Annotation, counted_in, utf16_starts, with_spans
from gen.io.layouts import Fields, Layout, LeftOut, Wanted
from gen.io.values import from_cell

_DECISIONS = ("accept", "reject", "ignore")
_UNITS = {"offsets": "utf-16"}  # doccano counts as JavaScript does, and gives back any field that it does not know


def _is_prodigys(fields: Fields, wanted: Wanted) -> bool:
    return wanted.gold and wanted.text in fields and (fields.get("answer") in _DECISIONS or "_input_hash" in fields)


def _from_prodigy(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    (fields,) = records
    if fields.get("answer") in _DECISIONS[1:]:
        raise LeftOut("[its|their] answer is reject or ignore")
    given = (from_cell(fields.get(name)) for name in (wanted.name("entities"), *SPAN_NAMES))
    spans: list[Any] = next((each for each in given if isinstance(each, list)), [])
    if isinstance(cell := from_cell(fields.get("spans")), str | dict) and cell:
        raise GenError("its spans are not a list.")
    yield with_spans(fields, fields[wanted.text], [each for each in spans if not _is_rejected(each)], wanted)


def _is_rejected(span: Any) -> bool:
    return isinstance(span, dict) and span.get("answer") in _DECISIONS[1:]


def _from_doccano(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    (fields,) = records
    if "entities" in fields:  # from a project with relations
        given = [(each["start_offset"], each["end_offset"], each["label"]) for each in from_cell(fields["entities"])]
    else:
        given = from_cell(fields.get("label")) or []
    entities = [{"start": start, "end": end, "label": label} for start, end, label in given]
    yield with_spans(fields, fields["text"], counted_in(utf16_starts(fields["text"]), entities), wanted)


def as_doccano(annotation: Annotation, others: Fields) -> dict[str, Any]:
    starts = utf16_starts(annotation.text)
    spans = [[starts[each["start"]], starts[each["end"]], each["label"]] for each in annotation.entities]
    return {**others, "text": annotation.text, "label": spans, **_UNITS}


PRODIGY = Layout("Prodigy's rows", _is_prodigys, _from_prodigy)
DOCCANO = Layout("doccano's rows", lambda fields, _: fields.get("offsets") == _UNITS["offsets"], _from_doccano)
