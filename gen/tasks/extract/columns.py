"""Tells what the columns of a table are: spans of the text, labels, or cells that nobody has filled in yet."""

import re
from collections.abc import Iterable, Sequence
from enum import Enum

import numpy as np

from gen.metrics.calibration import auc
from gen.tasks.extract.values import ValueFinder, folded_value

MOST_LABELS = 100
COMPARED_ROWS = 1000  # that `look_unlabelled` needs at most
_ROWS_PER_LABEL = 3
_MOSTLY_FOUND = 0.8  # with fewer of its values in the text, a field is better predicted as a label
_OFTEN_FOUND = 0.2
_MOST_SAMPLED = 200  # values of a column
_FEWEST_SAMPLED = 20  # if their texts are long
_SAMPLED_CHARACTERS = 200_000
_FEWEST_COMPARED_ROWS = 20
_COMPARED_CHARACTERS = 1000
# The AUC below which the empty rows' texts pass for those of the filled rows, if they are mixed or form one block.
_ALIKE = 0.62
_ALIKE_IN_A_BLOCK = 0.85


class FieldKind(Enum):
    SPAN = "span"
    LABEL = "label"
    NEITHER = "neither"


def found_fraction(texts: Sequence[str], values: Sequence[str], language: str) -> float:
    """Return the fraction of a column's filled cells whose value is in the text of their row."""
    filled = [(text, value) for text, value in zip(texts, values, strict=True) if value]
    characters = sum(len(text) for text, _ in filled)
    step = max(len(filled) // _MOST_SAMPLED, min(characters // _SAMPLED_CHARACTERS, len(filled) // _FEWEST_SAMPLED), 1)
    sample = filled[::step]
    return sum(bool(ValueFinder(text, language).places(value)) for text, value in sample) / max(len(sample), 1)


def field_kind(values: Sequence[str], found: float) -> FieldKind:
    """Return how a column can be predicted, given the fraction of its values that are in their texts."""
    filled = list(filter(None, values))
    has_few_values = len(distinct(filled)) <= min(len(filled) / _ROWS_PER_LABEL, MOST_LABELS)
    if filled and has_few_values and found < _MOSTLY_FOUND:
        return FieldKind.LABEL
    return FieldKind.SPAN if found >= _OFTEN_FOUND else FieldKind.NEITHER


def distinct(values: Iterable[str]) -> list[str]:
    """Return the values in sorted order, with only the first spelling of those that differ in case, width or spacing.

    >>> distinct(["Paid", "due", "PAID", ""])
    ['', 'Paid', 'due']
    """
    spellings = dict[str, str]()
    for value in dict.fromkeys(values):
        spellings.setdefault(folded_value(value), value)
    return sorted(spellings.values())


def can_compare(are_empty: Sequence[bool]) -> bool:
    """Return whether there are enough empty rows and filled rows for `look_unlabelled`."""
    empty = sum(are_empty)
    return min(empty, len(are_empty) - empty) >= _FEWEST_COMPARED_ROWS


def look_unlabelled(texts: Sequence[str], are_empty: Sequence[bool]) -> bool:
    """Return whether the rows with no value seem not to be filled in yet, rather than to have nothing to extract.

    A text with nothing to extract differs from one that has values, so a simple classifier can tell them apart. If
    it cannot, nobody has looked at the empty rows. The rows must be in the order of their file.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    if not can_compare(are_empty):
        return False
    # The digits of dates and serial numbers would tell later rows from earlier ones.
    shapes = [re.sub(r"\d", "0", text[:_COMPARED_CHARACTERS]) + " ." for text in texts]
    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), sublinear_tf=True).fit_transform(shapes)
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    scores = cross_val_predict(RidgeClassifier(), features, are_empty, cv=folds, method="decision_function")
    is_block = np.count_nonzero(np.diff(are_empty)) == 1
    return auc(scores, are_empty) < (_ALIKE_IN_A_BLOCK if is_block else _ALIKE)
