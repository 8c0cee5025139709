"""Precision, recall and F1 of labelled spans, as CoNLL's script counts them."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

NAMES = ("precision", "recall", "f1")
SIGNATURE = "spans:exact|mean:micro"

Spans = Collection[tuple[int, int, str]]


def span_scores(gold: Sequence[Spans], predicted: Sequence[Spans]) -> dict[str, Any]:
    """Over all rows, and by label.

    >>> span_scores([[(0, 3, "PER"), (8, 12, "LOC")]], [[(0, 3, "PER")]])["f1"]
    66.67
    """
    right = [set(first) & set(second) for first, second in zip(gold, predicted, strict=True)]
    counts = [Counter(label for row in rows for _, _, label in set(row)) for rows in (right, gold, predicted)]
    by_label = {label: _scores(*(count[label] for count in counts)) for label in sorted(counts[1] + counts[2])}
    return _scores(*(count.total() for count in counts)) | {"by_label": by_label}


def fractions(right: int, gold: int, predicted: int) -> dict[str, tuple[int, int]]:
    """Each metric's numerator and denominator."""
    return {"precision": (right, predicted), "recall": (right, gold), "f1": (2 * right, gold + predicted)}


def _scores(right: int, gold: int, predicted: int) -> dict[str, Any]:
    shares = fractions(right, gold, predicted).items()
    scores = {name: round(100 * (part / max(whole, 1)), 2) for name, (part, whole) in shares}
    return scores | {"gold": gold, "predicted": predicted}
