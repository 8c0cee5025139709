"""The page of `gen evaluate --report`."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gen.pages import render
from gen.tasks.base import Metrics
from gen.tasks.ner.mistakes import KINDS, Mistake, mistakes
from gen.tasks.ner.rows import Row, Span
from templates.entities import Mark, overlapping

_CONTEXT = 60  # characters on each side of an error
_GOLDEN_ANGLE = 137  # degrees of hue, which keeps any number of labels apart


class Piece(NamedTuple):
    text: str
    inside: list[str]  # the labels of the entities that cover it, innermost last
    closes: list[str]  # and of those that end with it


class Comparison(NamedTuple):
    row: int
    gold: list[Piece]
    predicted: list[Piece]


def report_page(rows: Sequence[Row], predictions: Sequence[list[Span]], metrics: Metrics, language: str) -> str:
    errors: dict[str, list[Comparison]] = {kind: [] for kind in KINDS}
    texts = []
    for number, (row, spans) in enumerate(zip(rows, predictions, strict=True), start=1):
        gold, predicted = row.marks(), row.marks(spans)
        for mistake in mistakes(gold, predicted):
            errors[mistake.kind].append(_in_context(number, row.text, mistake))
        texts.append(
            Comparison(number, *(list(_pieces(row.text, marks, 0, len(row.text))) for marks in (gold, predicted)))
        )
    hues = {label: (200 + _GOLDEN_ANGLE * number) % 360 for number, label in enumerate(metrics["by_label"])}
    page = "tasks/ner/report.html"
    return render(page, metrics=metrics, kinds=KINDS, errors=errors, texts=texts, hues=hues, language=language)


def _in_context(row: int, text: str, mistake: Mistake) -> Comparison:
    marks = mistake.gold + mistake.predicted
    start = max(min(mark.start for mark in marks) - _CONTEXT, 0)
    end = min(max(mark.end for mark in marks) + _CONTEXT, len(text))
    before, after = ([Piece("…", [], [])] * is_cut for is_cut in (start > 0, end < len(text)))
    return Comparison(row, *([*before, *_pieces(text, side, start, end), *after] for side in mistake[1:]))


def _pieces(text: str, marks: Sequence[Mark], start: int, end: int) -> Iterator[Piece]:
    """The text cut at every edge of an entity, so that entities may nest or cross."""
    stretches = list(pairwise(sorted({start, end, *(edge for mark in marks for edge in mark[:2])})))
    for (first, last), covering in zip(stretches, overlapping(stretches, marks), strict=True):
        inside = sorted(covering, key=lambda mark: mark.start - mark.end)
        closes = [mark.label for mark in reversed(inside) if mark.end == last]
        yield Piece(text[first:last], [mark.label for mark in inside], closes)
