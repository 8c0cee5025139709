"""Computes precision, recall and F1 of matches, of labels, and of labelled spans as CoNLL's script counts them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Protocol

from gen.metrics.base import Metric, RowResult, Statistics, percent

_KINDS = ("right", "gold", "predicted")
_PERFECT = RowResult(is_exact=True, score=100)


class _Labelled(Protocol):
    label: Any


class _Decision(Protocol):
    match: bool


class BinaryF1(Metric[_Labelled, _Decision]):
    """Computes accuracy, and the precision, recall and F1 of the matches."""

    names = ("accuracy", "precision", "recall", "f1")
    main = "f1"
    signature = "labels:binary|positive:match"

    def statistics(self, row: _Labelled, prediction: _Decision | None) -> Statistics:
        gold = row.label
        predicted = prediction is not None and prediction.match
        return {"same": gold == predicted, "right": gold and predicted, "gold": gold, "predicted": predicted}

    def scores(self, sums: Statistics, rows: float) -> dict[str, Any]:
        counts = (sums.get(name, 0) for name in _KINDS)
        return {"accuracy": percent(sums.get("same", 0), rows), **precision_recall_f1(*counts)}


class MacroF1(Metric[_Labelled, _Labelled]):
    """Computes accuracy and macro F1. As in scikit-learn, the mean is over all gold and predicted labels."""

    names = ("accuracy", "macro_f1")
    main = "accuracy"
    signature = "labels:single|mean:macro"

    def statistics(self, row: _Labelled, prediction: _Labelled | None) -> Statistics:
        if prediction is None:  # a blank row counts as wrong
            return {("gold", row.label): 1}
        return {
            ("gold", row.label): 1,
            ("predicted", prediction.label): 1,
            ("right", row.label): row.label == prediction.label,
        }

    def scores(self, sums: Statistics, rows: float) -> dict[str, Any]:
        labels = _by_label(sums)
        right = sum(sums.get(("right", label), 0) for label in labels)
        return {"accuracy": percent(right, rows), "macro_f1": _mean_f1(labels), "by_label": labels}


class MultiLabelF1(Metric[Any, Any]):
    """Computes micro and macro F1 of sets of labels, and the fraction of the rows whose whole set is right.

    As in `MacroF1`, the macro mean is over the labels that are gold or predicted somewhere.
    """

    names = ("micro_f1", "macro_f1", "exact_match")
    main = "micro_f1"
    signature = "labels:multi|mean:micro+macro"

    def statistics(self, row: Any, prediction: Any) -> Statistics:
        gold = set(row.label)
        predicted = {chosen.label for chosen in prediction.labels} if prediction else set()
        kinds = zip(_KINDS, (gold & predicted, gold, predicted), strict=True)
        return {(kind, label): 1 for kind, labels in kinds for label in labels} | {("exact", ""): gold == predicted}

    def scores(self, sums: Statistics, rows: float) -> dict[str, Any]:
        labels = _by_label(sums)
        return {
            "micro_f1": precision_recall_f1(*_totals(sums))["f1"],
            "macro_f1": _mean_f1(labels),
            "exact_match": percent(sums.get(("exact", ""), 0), rows),
            "by_label": labels,
        }


def _mean_f1(by_label: dict[str, dict[str, float]]) -> float:
    return sum(scores["f1"] for scores in by_label.values()) / max(len(by_label), 1)


def _totals(sums: Statistics) -> list[float]:
    """Return the numbers of right, gold and predicted labels."""
    return [sum(count for (kind, _), count in sums.items() if kind == wanted) for wanted in _KINDS]


def _by_label(sums: Statistics) -> dict[str, dict[str, float]]:
    """Return each label's scores, from the counts of ("right", label), ("gold", label) and ("predicted", label)."""
    labels = sorted({label for (kind, label), count in sums.items() if count and kind in ("gold", "predicted")})
    return {label: _with_counts(*(sums.get((kind, label), 0) for kind in _KINDS)) for label in labels}


def _with_counts(right: float, gold: float, predicted: float) -> dict[str, float]:
    return precision_recall_f1(right, gold, predicted) | {"gold": int(gold), "predicted": int(predicted)}


class SpanF1(Metric[Any, Any]):
    """Computes the micro-averaged scores of labelled spans, and the scores of each label.

    >>> SpanF1().evaluate([[(0, 3, "PER"), (8, 12, "LOC")]], [[(0, 3, "PER")]])["f1"]
    66.67
    """

    names = ("precision", "recall", "f1")
    main = "f1"
    signature = "spans:exact|mean:micro"

    def statistics(self, row: Iterable[Any], prediction: Iterable[Any]) -> Statistics:
        gold = set(row)
        predicted = set(prediction)
        kinds = zip(_KINDS, (gold & predicted, gold, predicted), strict=True)
        return Counter((kind, label) for kind, spans in kinds for _, _, label in spans)

    def scores(self, sums: Statistics, rows: float) -> dict[str, Any]:
        return {**_with_counts(*_totals(sums)), "by_label": _by_label(sums)}

    def judged(self, row: Iterable[Any], prediction: Iterable[Any]) -> RowResult:
        """Judge one row. A row with no gold span and no predicted span counts as exact, although its F1 is 0."""
        return super().judged(row, prediction) if any(_totals(self.statistics(row, prediction))) else _PERFECT


def precision_recall_f1(right: float, gold: float, predicted: float) -> dict[str, float]:
    f1 = percent(2 * right, gold + predicted)
    return {"precision": percent(right, predicted), "recall": percent(right, gold), "f1": f1}
