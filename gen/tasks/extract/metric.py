"""Scores records: precision, recall and F1 of their values, and the fraction of wholly right rows."""

from collections.abc import Collection
from typing import Any

from gen.metrics.base import Metric, Statistics, percent
from gen.metrics.labels import precision_recall_f1
from gen.tasks.extract.rows import ExtractRow, FieldValue, FieldValues
from gen.tasks.extract.values import ValueFinder, same_value

_COUNTS = ("right", "gold", "predicted")


class FieldF1(Metric[ExtractRow, FieldValues | None]):
    """Computes micro-averaged scores over all fields, and those of each field.

    Args:
        language: the language of the texts, which decides how numbers are spelled.
        label_fields: the fields whose values need not be in the text.
    """

    names = ("precision", "recall", "f1", "exact_match")
    main = "f1"
    signature = "fields:normalised|mean:micro"

    def __init__(self, language: str, label_fields: Collection[str] = ()) -> None:
        self._language = language
        self._label_fields = label_fields

    def is_right(self, gold: str, predicted: FieldValue | None) -> bool:
        """Return whether a field has its gold value, or is rightly absent."""
        return same_value(gold, predicted.value if predicted else "", self._language)

    def is_all_right(self, row: ExtractRow, prediction: FieldValues | None) -> bool:
        """Return whether every field of a row is right."""
        return all(self.is_right(gold, (prediction or {}).get(field)) for field, gold in row.values.items())

    def statistics(self, row: ExtractRow, prediction: FieldValues | None) -> Statistics:
        counts: dict[Any, float] = {"exact_match": self.is_all_right(row, prediction)}
        finder = ValueFinder(row.text, self._language)
        for field, gold in row.values.items():
            predicted = (prediction or {}).get(field)
            is_right = self.is_right(gold, predicted)
            counts["gold", field] = bool(gold)
            counts["predicted", field] = bool(predicted and predicted.value)
            counts["right", field] = bool(gold) and is_right
            if gold and row.text and not is_right and field not in self._label_fields:
                counts["not_in_text", field] = not finder.places(gold)
        return counts

    def scores(self, sums: Statistics, rows: float) -> dict[str, Any]:
        fields = dict.fromkeys(key[1] for key in sums if isinstance(key, tuple))
        by_field = {field: _scores(sums, [field]) for field in fields}
        exact_match = percent(sums.get("exact_match", 0), rows)
        return _scores(sums, fields) | {"exact_match": exact_match, "by_field": by_field}


def _scores(sums: Statistics, fields: Collection[str]) -> dict[str, float]:
    """Return the scores and the counts of these fields together."""
    totals = {kind: sum(sums.get((kind, field), 0) for field in fields) for kind in (*_COUNTS, "not_in_text")}
    scores = precision_recall_f1(*(totals[kind] for kind in _COUNTS))
    return scores | {kind: int(total) for kind, total in totals.items() if kind != "right"}
