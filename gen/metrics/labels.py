"""Accuracy of yes-or-no verdicts, and precision, recall and F1 of the yeses."""

from collections.abc import Sequence

from gen.metrics import spans

NAMES = ("accuracy", *spans.NAMES)
SIGNATURE = "labels:binary|positive:match"


def label_scores(gold: Sequence[bool], predicted: Sequence[bool]) -> dict[str, float]:
    """
    >>> label_scores([True, True, False, False], [True, False, False, False])
    {'accuracy': 75.0, 'precision': 100.0, 'recall': 50.0, 'f1': 66.67}
    """
    rows = [fractions(*pair) for pair in zip(gold, predicted, strict=True)]
    sums = {name: [sum(row[name][side] for row in rows) for side in (0, 1)] for name in NAMES}
    return {name: round(100 * part / max(whole, 1), 2) for name, (part, whole) in sums.items()}


def fractions(gold: bool, predicted: bool) -> dict[str, tuple[int, int]]:
    """One row's part in each metric's numerator and denominator."""
    return {"accuracy": (gold == predicted, 1)} | spans.fractions(gold and predicted, gold, predicted)
