"""Defines a text with its spans, and converts between the ways in which tools count offsets."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from gen.io.layouts import Fields, Wanted

Entity = dict[str, Any]  # `start`, `end`, `label`, and perhaps `text` or `score`
SPAN_NAMES = ("entities", "ents", "spans", "label", "labels")
ANSWER_NAMES = ("answer", "answers", "answer_text")


class Annotation(NamedTuple):
    """Holds a prediction as an annotation tool shows it."""

    text: str
    entities: Sequence[Entity]
    question: str | None = None


def with_spans(fields: Fields, text: str, entities: Sequence[Entity] | None, wanted: Wanted) -> dict[str, Any]:
    """Return a record with its text and, if it is annotated, its entities, under the names that the task reads."""
    return {**fields, wanted.text: text} | ({} if entities is None else {wanted.name("entities"): list(entities)})


def utf16_starts(text: str) -> list[int]:
    """Return the offset of each character, and of the end, in UTF-16 units as JavaScript counts them.

    >>> utf16_starts("a😀b")
    [0, 1, 3, 4]
    """
    return [0, *accumulate(1 + (character > "\uffff") for character in text)]


def _one_line_break_starts(text: str) -> list[int]:
    """Return the offset of each character, and of the end, for a tool that counts CRLF as one."""
    return [0, *accumulate(text[offset : offset + 2] != "\r\n" for offset in range(len(text)))]


def counted_in(starts: Sequence[int], entities: Sequence[Mapping[str, Any]]) -> list[Entity]:
    """Return entities with offsets in characters. `starts` has the offset of each character in their own units."""
    return [{**span, **{edge: bisect_left(starts, span[edge]) for edge in ("start", "end")}} for span in entities]


def with_true_offsets(text: str, entities: Sequence[Entity]) -> list[Entity]:
    """Return entities with offsets in characters. Their own `text` shows how their tool counted."""
    ways: list[Callable[[str], Sequence[int]]] = [lambda _: range(len(text) + 1), utf16_starts, _one_line_break_starts]
    for starts in ways:
        moved = counted_in(starts(text), entities)
        if all(
            _is_at(text[span["start"] : span["end"]], span.get("text")) and span["end"] <= len(text) for span in moved
        ):
            return [{**span, "text": text[span["start"] : span["end"]]} for span in moved]
    return list(entities)  # which the task's row refuses, with both texts


def _is_at(covered: str, given: str | None) -> bool:
    # Label Studio writes a line break as a backslash and an n, and brat as a space.
    return given is None or covered.split() in (given.split(), given.replace("\\n", " ").split())
