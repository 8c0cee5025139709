"""Builds the page of `gen evaluate --report` for answers, with the rows by kind of error."""

from collections.abc import Sequence
from typing import NamedTuple

from gen.metrics.answers import AnswerOverlap, row_scores
from gen.metrics.calibration import precision_by_share
from gen.tasks.qa.rows import Answer, QaRow, locate
from gen.types import Metrics
from gen.utils.rendering import render

_AROUND = 80  # characters on each side of an answer
_KINDS = (
    "No word in common",
    "Partly right",
    "Not answered",
    "Answered, but has no answer",
    "Right",
)
_APART, _PARTLY, _MISSED, _SPURIOUS, _RIGHT = _KINDS


class Excerpt(NamedTuple):
    """Holds an answer with the context on each side of it."""

    before: str
    answer: str
    after: str


class AnswerCase(NamedTuple):
    """Holds one row as the page shows it."""

    row: int  # from 1
    question: str
    gold: Excerpt
    other_gold: list[str]
    predicted: Excerpt
    score: float | None


def report_page(rows: Sequence[QaRow], predictions: Sequence[Answer], metrics: Metrics, language: str) -> str:
    """Return the report as HTML."""
    kinds: dict[str, list[AnswerCase]] = {kind: [] for kind in _KINDS}
    for number, (row, answer) in enumerate(zip(rows, predictions, strict=True), start=1):
        located = locate(row)
        gold = _excerpt(row.context, *located[:2]) if located else Excerpt("", next(iter(row.answers), ""), "")
        predicted = Excerpt("", answer.text, "")
        if row.context and answer.start is not None and answer.end is not None:
            predicted = _excerpt(row.context, answer.start, answer.end)._replace(answer=answer.text)
        others = [text for text in dict.fromkeys(row.answers) if text != gold.answer]
        case = AnswerCase(number, row.question, gold, others, predicted, answer.score)
        kinds[_kind(row, answer, language)].append(case)
    answered = ((case, kind) for kind, cases in kinds.items() for case in cases if case.predicted.answer)
    curve = precision_by_share([(case.score, kind == _RIGHT) for case, kind in answered if case.score is not None])
    return render(
        "tasks/qa/report.html", metrics=metrics, curve=curve, names=AnswerOverlap.names, kinds=kinds, language=language
    )


def _kind(row: QaRow, answer: Answer, language: str) -> str:
    if bool(row.answers) != bool(answer.text):
        return _MISSED if row.answers else _SPURIOUS
    scores = row_scores(row.answers, answer.text, language)
    return _RIGHT if scores["exact_match"] else _PARTLY if scores["f1"] else _APART


def _excerpt(context: str, start: int, end: int) -> Excerpt:
    first = max(start - _AROUND, 0)
    last = end + _AROUND
    opening = "…" if first > 0 else ""
    closing = "…" if last < len(context) else ""
    return Excerpt(opening + context[first:start], context[start:end], context[end:last] + closing)
