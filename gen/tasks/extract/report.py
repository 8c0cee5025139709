"""Builds the page of `gen evaluate --report` for records, with each field's errors."""

from collections.abc import Sequence
from typing import NamedTuple

from gen.metrics.calibration import precision_by_share
from gen.tasks.extract.config import ExtractConfig
from gen.tasks.extract.metric import FieldF1
from gen.tasks.extract.rows import ExtractRow, FieldValue, FieldValues
from gen.tasks.extract.values import ValueFinder
from gen.types import Metrics
from gen.utils.rendering import render

_MOST_CHARACTERS = 2000  # of a text on the page


class FieldError(NamedTuple):
    """Holds one wrong field as the page shows it."""

    row: int  # from 1
    kind: str
    text: str
    gold: str
    predicted: FieldValue | None


def report_page(
    rows: Sequence[ExtractRow], predictions: Sequence[FieldValues | None], metrics: Metrics, config: ExtractConfig
) -> str:
    """Return the report as HTML."""
    metric = FieldF1(config.language)
    errors: dict[str, list[FieldError]] = {field: [] for field in metrics["by_field"]}
    scored = []
    for number, (row, prediction) in enumerate(zip(rows, predictions, strict=True), start=1):
        text = row.text if len(row.text) <= _MOST_CHARACTERS else f"{row.text[:_MOST_CHARACTERS]}…"
        for field, gold in row.values.items():
            predicted = (prediction or {}).get(field)
            is_right = metric.is_right(gold, predicted)
            if predicted and predicted.score is not None:
                scored.append((predicted.score, is_right))
            if not is_right:
                errors[field].append(FieldError(number, _kind(row, field, predicted, config), text, gold, predicted))
    return render(
        "tasks/extract/report.html",
        metrics=metrics,
        names=FieldF1.names,
        curve=precision_by_share(scored),
        errors=errors,
        language=config.language,
    )


def _kind(row: ExtractRow, field: str, predicted: FieldValue | None, config: ExtractConfig) -> str:
    gold = row.values[field]
    if not gold:
        return "predicted, but absent"
    if row.text and field not in config.extract.labels and not ValueFinder(row.text, config.language).places(gold):
        return "the gold value is not in the text"
    return "another value" if predicted else "missed"
