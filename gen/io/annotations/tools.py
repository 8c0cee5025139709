"""Reads the rows of Prodigy and doccano, and writes pre-annotations for doccano."""

from collections.abc import Iterator
from typing import Any

from gen.errors import GenError
from gen.io.annotations.spans import SPAN_NAMES, Annotation, Entity, counted_in, utf16_starts, with_spans
from gen.io.layouts import Fields, Layout, LeftOut, Wanted
from gen.io.values import from_cell
from gen.utils.console import say_once
from templates.text.words import split_words

_DECISIONS = ("accept", "reject", "ignore")
_UNITS = {"offsets": "utf-16"}  # doccano counts as JavaScript does, and gives back any field that it does not know
_SPAN_KEYS = ("entities", "label", "labels")
_DOCCANO_KEYS = ("Comments", "relations", "id")
_EDGES = ("start", "end")


def _is_prodigy_row(fields: Fields, wanted: Wanted) -> bool:
    return wanted.gold and wanted.text in fields and (fields.get("answer") in _DECISIONS or "_input_hash" in fields)


def _from_prodigy(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    (fields,) = records
    if fields.get("answer") in _DECISIONS[1:]:
        raise LeftOut("[its|their] answer is reject or ignore")
    given = (from_cell(fields.get(name)) for name in (wanted.name("entities"), *SPAN_NAMES))
    spans: list[Any] = next((value for value in given if isinstance(value, list)), [])
    if isinstance(cell := from_cell(fields.get("spans")), str | dict) and cell:
        raise GenError("its spans are not a list.")
    yield with_spans(fields, fields[wanted.text], [span for span in spans if not _is_rejected(span)], wanted)


def _is_rejected(span: Any) -> bool:
    return isinstance(span, dict) and span.get("answer") in _DECISIONS[1:]


def _from_doccano(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    (fields,) = records
    if "entities" in fields:  # from a project with relations
        given = [(span["start_offset"], span["end_offset"], span["label"]) for span in from_cell(fields["entities"])]
    else:
        given = from_cell(fields.get("label")) or []
    entities = [{"start": start, "end": end, "label": label} for start, end, label in given]
    yield with_spans(fields, fields["text"], counted_in(utf16_starts(fields["text"]), entities), wanted)


def _may_be_doccano_row(fields: Fields, wanted: Wanted) -> bool:
    return wanted.gold and "text" in fields and "offsets" not in fields and bool(fields.keys() & _SPAN_KEYS)


def _in_characters(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    """Correct the offsets of doccano's own export, in which an emoji counts as two. The file does not say so.

    Spans that were imported into doccano keep their offsets, so each row is read in the way that splits fewer words.
    If that does not decide, a row with doccano's other keys is taken to count as doccano does.
    """
    (fields,) = records
    text = fields.get("text")
    key = next((key for key in _SPAN_KEYS if key in fields), "")
    given = plain_spans(fields.get(key)) if isinstance(text, str) and max(text, default="") > "\uffff" else []
    is_our_shape = given and any(isinstance(span, dict) and "start" in span for span in from_cell(fields[key]))
    if not given or is_our_shape or not isinstance(text, str):
        yield fields
        return
    starts = utf16_starts(text)
    moved = counted_in(starts, given)
    edges = {edge for word in split_words(text, "ja") for edge in word}
    as_given = sum(span[edge] not in edges for span in given for edge in _EDGES)
    as_moved = sum(span[edge] not in edges for span in moved for edge in _EDGES)
    is_possible = all(span[edge] in starts for span in given for edge in _EDGES)
    has_doccano_keys = bool(fields.keys() & _DOCCANO_KEYS)
    if moved != given and is_possible and (as_moved < as_given or (as_moved == as_given and has_doccano_keys)):
        say_once(f"{wanted.source.name}: some offsets count an emoji as two, as doccano does. They are corrected.")
        spans = [[span["start"], span["end"], span["label"]] for span in moved]
        fields = {**fields, key: spans, "offsets": "characters"}
    yield fields


def plain_spans(cell: Any) -> list[Entity]:
    """Return the spans of a cell if they all are triples or objects with offsets and a label, and otherwise none."""
    spans = []
    for span in given if isinstance(given := from_cell(cell), list) else [None]:
        match span:
            case [int(start), int(end), label] | {"start_offset": int(start), "end_offset": int(end), "label": label}:
                spans.append({"start": start, "end": end, "label": label})
            case {"start": int(start), "end": int(end), "label": label}:
                spans.append({"start": start, "end": end, "label": label})
            case _:
                return []
    return spans


def as_doccano(annotation: Annotation, others: Fields) -> dict[str, Any]:
    """Return a row that doccano imports. It names the units of its offsets, so that it can be read back."""
    starts = utf16_starts(annotation.text)
    spans = [[starts[span["start"]], starts[span["end"]], span["label"]] for span in annotation.entities]
    return {**others, "text": annotation.text, "label": spans, **_UNITS}


PRODIGY = Layout("Prodigy's rows", _is_prodigy_row, _from_prodigy)
DOCCANO = Layout("doccano's rows", lambda fields, _: fields.get("offsets") == _UNITS["offsets"], _from_doccano)
DOCCANO_EXPORT = Layout("", _may_be_doccano_row, _in_characters)
