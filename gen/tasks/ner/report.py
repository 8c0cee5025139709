"""Builds the page of `gen evaluate --report` for entities, with the errors by kind."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gen.metrics.calibration import precision_by_share
from gen.tasks.ner.rows import EntitySpan, NerRow
from gen.types import Metrics
from gen.utils.rendering import label_hues, render
from templates.ner.spans import LabelledSpan, overlapping

KINDS = {
    "Wrong label": "The span is right.",
    "Wrong boundary": "It overlaps a gold entity of the same label.",
    "Wrong label and boundary": "It overlaps a gold entity of another label.",
    "Spurious": "It overlaps no gold entity that was missed.",
    "Missed": "No wrong prediction overlaps it.",
}
_LABEL, _BOUNDARY, _BOTH, _SPURIOUS, _MISSED = KINDS
_CONTEXT = 60  # characters on each side of an error


class Mistake(NamedTuple):
    """Holds one error, with the gold and the predicted entities that are part of it."""

    kind: str
    gold: list[LabelledSpan]
    predicted: list[LabelledSpan]


def mistakes(gold: Sequence[LabelledSpan], predicted: Sequence[LabelledSpan]) -> Iterator[Mistake]:
    """Yield a mistake for each wrong prediction, and one for each missed entity that no wrong prediction overlaps."""
    missed = sorted(set(gold) - set(predicted))
    spurious = sorted(set(predicted) - set(gold))
    explained = set[LabelledSpan]()
    for wrong, touched in zip(spurious, overlapping((span[:2] for span in spurious), missed), strict=True):
        explained.update(touched)
        yield Mistake(_kind(wrong, touched), touched, [wrong])
    yield from (Mistake(_MISSED, [span], []) for span in missed if span not in explained)


def _kind(wrong: LabelledSpan, touched: Sequence[LabelledSpan]) -> str:
    if any(span[:2] == wrong[:2] for span in touched):
        return _LABEL
    if any(span.label == wrong.label for span in touched):
        return _BOUNDARY
    return _BOTH if touched else _SPURIOUS


class Piece(NamedTuple):
    """Holds a part of a text in which no entity starts or ends."""

    text: str
    inside: list[str]  # the labels of the entities that cover it, innermost last
    closes: list[str]  # the labels of the entities that end with it


class SideBySide(NamedTuple):
    """Holds a text twice: with its gold entities, and with the predicted ones. `row` counts from 1."""

    row: int
    gold: list[Piece]
    predicted: list[Piece]


def report_page(
    rows: Sequence[NerRow], predictions: Sequence[list[EntitySpan]], metrics: Metrics, language: str
) -> str:
    """Return the report as HTML."""
    errors: dict[str, list[SideBySide]] = {kind: [] for kind in KINDS}
    texts = []
    scored: list[tuple[float, bool]] = []
    for number, (row, spans) in enumerate(zip(rows, predictions, strict=True), start=1):
        gold = row.gold_spans()
        predicted = row.spans_of(spans)
        right = set(gold)
        scored += ((span.score, span.stripped(row.text) in right) for span in spans if span.score is not None)
        for mistake in mistakes(gold, predicted):
            errors[mistake.kind].append(_in_context(number, row.text, mistake))
        sides = (list(_pieces(row.text, side, 0, len(row.text))) for side in (gold, predicted))
        texts.append(SideBySide(number, *sides))
    return render(
        "tasks/ner/report.html",
        metrics=metrics,
        kinds=KINDS,
        errors=errors,
        texts=texts,
        hues=label_hues(metrics["by_label"]),
        curve=precision_by_share(scored),
        language=language,
    )


def _in_context(row: int, text: str, mistake: Mistake) -> SideBySide:
    """Return the part of a text around a mistake."""
    spans = mistake.gold + mistake.predicted
    start = max(min(span.start for span in spans) - _CONTEXT, 0)
    end = min(max(span.end for span in spans) + _CONTEXT, len(text))
    before = [Piece("…", [], [])] if start > 0 else []
    after = [Piece("…", [], [])] if end < len(text) else []
    return SideBySide(row, *([*before, *_pieces(text, side, start, end), *after] for side in mistake[1:]))


def _pieces(text: str, spans: Sequence[LabelledSpan], start: int, end: int) -> Iterator[Piece]:
    """Split a text at every edge of an entity, so that entities may nest or cross."""
    stretches = list(pairwise(sorted({start, end, *(edge for span in spans for edge in span[:2])})))
    for (first, last), covering in zip(stretches, overlapping(stretches, spans), strict=True):
        inside = sorted(covering, key=lambda span: span.start - span.end)
        closes = [span.label for span in reversed(inside) if span.end == last]
        yield Piece(text[first:last], [span.label for span in inside], closes)
