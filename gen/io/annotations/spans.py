"""A text with its spans, and the ways in which tools count offsets."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from gen.io.layouts import Fields, Wanted

Entity = dict[str, Any]  # `start`, `end`, `label`, and perhaps `text` or `score`
SPAN_NAMES = ("entities", "ents", "spans", "label", "labels")


class Annotation(NamedTuple):
    """A prediction as an annotation tool shows it."""

    text: str
    entities: Sequence[Entity]
    question: str | None = None


def with_spans(fields: Fields, text: str, entities: Sequence[Entity] | None, wanted: Wanted) -> dict[str, Any]:
    """A record with its text, and its entities if it has any annotation, under the names that are looked for."""
    return {**fields, wanted.text: text} | ({} if entities is None else {wanted.name("entities"): list(entities)})


def utf16_starts(text: str) -> list[int]:
    """Where each character starts, and the text ends, as JavaScript counts.

    >>> utf16_starts("a😀b")
    [0, 1, 3, 4]
    """
    return [0, *accumulate(1 + (character > "\uffff") for character in text)]


def _one_line_break_starts(text: str) -> list[int]:
    return [0, *accumulate(text[place : place + 2] != "\r\n" for place in range(len(text)))]


def counted_in(starts: Sequence[int], entities: Sequence[Mapping[str, Any]]) -> list[Entity]:
    """Entities whose offsets count other units, with offsets in characters."""
    return [{**each, **{edge: bisect_left(starts, each[edge]) for edge in ("start", "end")}} for each in entities]


def with_true_offsets(text: str, entities: Sequence[Entity]) -> list[Entity]:
    """Entities that bring their own `text`, with the offsets at which it stands however their tool counted."""
    ways: list[Callable[[str], Sequence[int]]] = [lambda _: range(len(text) + 1), utf16_starts, _one_line_break_starts]
    for starts in ways:
        moved = counted_in(starts(text), entities)
        if all(
            _is_at(text[each["start"] : each["end"]], each.get("text")) and each["end"] <= len(text) for each in moved
        ):
            return [{**each, "text": text[each["start"] : each["end"]]} for each in moved]
    return list(entities)  # which the task's row refuses, with both texts


def _is_at(covered: str, given: str | None) -> bool:
    # Label Studio writes a line break as a backslash and an n, and brat as a space.
    return given is None or covered.split() in (given.split(), given.replace("\\n", " ").split())
