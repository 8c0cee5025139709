"""Builds the page of `gen evaluate --report` for tasks that choose labels. It shows which labels are confused."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from gen.metrics.base import Metric
from gen.metrics.calibration import precision_by_share
from gen.types import Metrics
from gen.utils.rendering import render

_MOST_CONFUSIONS = 30
_MOST_EXAMPLES = 10  # of each confusion
_MOST_CHARACTERS = 500  # of a text


class LabelCase(NamedTuple):
    """Holds one row with its prediction."""

    texts: Mapping[str, str]  # by the name of the field
    gold: Sequence[str]
    predicted: Sequence[tuple[str, float | None]]  # each label with its score


class Confusion(NamedTuple):
    """Holds the rows where one gold label was missed and one wrong label was predicted. Either may be None."""

    gold: str | None
    predicted: str | None
    rows: int
    fraction: float | None  # of the rows that have the gold label
    examples: list[tuple[int, LabelCase]]  # with their numbers, from 1


def label_report(cases: Sequence[LabelCase], metrics: Metrics, metric: Metric[Any, Any], language: str) -> str:
    """Return the HTML page for some predictions and their metrics."""
    scored = [(score, label in case.gold) for case in cases for label, score in case.predicted if score is not None]
    found = confusions(cases)
    return render(
        "tasks/label_report.html",
        metrics=metrics,
        names=metric.names,
        main=metric.main,
        by_label=sorted(metrics.get("by_label", {}).items(), key=lambda pair: pair[1]["f1"]),
        confusions=found[:_MOST_CONFUSIONS],
        more_confusions=len(found[_MOST_CONFUSIONS:]),
        curve=precision_by_share(scored),
        language=language,
        most_characters=_MOST_CHARACTERS,
    )


def confusions(cases: Sequence[LabelCase]) -> list[Confusion]:
    """Return the kinds of mistake, the most frequent first. The examples of each start with the most confident.

    >>> cases = [LabelCase({}, ["a", "b"], [("a", 0.9), ("c", 0.6)]), LabelCase({}, ["b"], [])]
    >>> [confusion[:4] for confusion in confusions(cases)]
    [('b', 'c', 1, 0.5), ('b', None, 1, 0.5)]
    """
    gold_counts = Counter(label for case in cases for label in case.gold)
    numbers = defaultdict[tuple[str | None, str | None], list[int]](list)
    for number, case in enumerate(cases, start=1):
        scores = dict(case.predicted)
        missed: list[str | None] = [label for label in case.gold if label not in scores]
        wrong: list[str | None] = [label for label in scores if label not in case.gold]
        for kind in product(missed or [None], wrong or [None]) if missed or wrong else ():
            numbers[kind].append(number)
    found = []
    for (gold, predicted), rows in numbers.items():
        wrong_scores = {number: dict(cases[number - 1].predicted).get(predicted or "") or 0 for number in rows}
        shown = sorted(rows, key=wrong_scores.__getitem__, reverse=True)[:_MOST_EXAMPLES]
        fraction = len(rows) / gold_counts[gold] if gold else None
        found.append(Confusion(gold, predicted, len(rows), fraction, [(number, cases[number - 1]) for number in shown]))
    return sorted(found, key=lambda confusion: -confusion.rows)
