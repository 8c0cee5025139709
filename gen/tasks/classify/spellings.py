"""Merges labels that differ only in case, character width, spacing or a final period."""

import unicodedata
from collections.abc import Collection, Mapping
from typing import TypeVar

from gen.tasks.classify.rows import LabelledRow
from gen.utils.console import say_once

RowT = TypeVar("RowT", bound=LabelledRow)


class LabelSpellings:
    """Chooses one spelling for each label: that of the config or the run, and otherwise the commonest.

    Args:
        known: the labels in `classify.labels`. They are never merged with each other, so a run keeps all its labels.
        counts: how many rows have each spelling.

    Example:
        >>> spellings = LabelSpellings(["US", "us"], {"Billing": 1, "billing": 5})
        >>> [spellings.of(label) for label in ("BILLING", "us", "ＵＳ", "other")]
        ['billing', 'us', 'US', 'other']
    """

    def __init__(self, known: Collection[str], counts: Mapping[str, int]) -> None:
        self._known = set(known)
        self._by_key = dict[str, str]()
        for label in [*known, *sorted(counts, key=lambda label: -counts[label])]:
            self._by_key.setdefault(spelling_key(label), label)

    def of(self, label: str) -> str:
        """Return the chosen spelling of a label."""
        return label if label in self._known else self._by_key.get(spelling_key(label), label)

    def respelled(self, row: RowT) -> RowT:
        """Return the row with the chosen spellings, and log each change once."""
        changed = [label for label in row.gold_labels() if self.of(label) != label]
        for label in changed:
            say_once(
                f"The label {label!r} is read as {self.of(label)!r}. To train them as two labels, list both in "
                "classify.labels."
            )
        return row.relabelled(self.of) if changed else row


def spelling_key(label: str) -> str:
    """Return a text that is the same for all spellings of a label."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".。")
