"""Explains a difference: which rows changed, how similar their neighbours are, and what was copied from those."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gen.metrics.bootstrap import StatisticsTable
from gen.tasks.base import Retrieves, Task
from gen.types import Retrieved
from gen.workflows.compare.results import Comparison, Result
from retrieval.words import dice, word_set

_BANDS = 5
_ROWS_SHOWN = 8


class Band(NamedTuple):
    """Holds the scores of the rows whose similarity to their nearest neighbour is in one range."""

    lowest: float
    highest: float
    rows: int
    scores: list[float]  # of each setting


class Case(NamedTuple):
    """Holds one row with its predictions in the first setting (`before`) and in another (`after`)."""

    row: int  # from 1
    change: float
    given: str
    gold: str
    before: str
    after: str
    neighbours: Sequence[Retrieved]
    borrowed: Sequence[str] = ()


class Borrowed(NamedTuple):
    """Counts the predictions that took a name or number from a neighbour, and holds some wrong ones."""

    predictions: int  # over all seeds
    borrowing: int
    wrongly: int  # the gold text does not have it either
    cases: list[Case]


def by_similarity(comparison: Comparison) -> list[Band]:
    """Score the rows in bands of equal size, by word overlap with their nearest neighbour in the first setting."""
    task = comparison.task
    language = comparison.task.config.language
    if not (any(comparison.nearest) and isinstance(task, Retrieves)):
        return []
    similarity = np.array([
        dice(word_set(task.document(row).source, language), word_set(nearest.source, language)) if nearest else 0
        for row, nearest in zip(comparison.rows, comparison.nearest, strict=True)
    ])  # fmt: skip
    bands = []
    for rows in np.array_split(similarity.argsort(kind="stable"), min(_BANDS, len(similarity))):
        row_weights = np.bincount(rows, minlength=len(similarity))
        means = [fmean(table.score(row_weights) for table in result.tables) for result in comparison.results]
        bands.append(Band(similarity[rows[0]], similarity[rows[-1]], len(rows), means))
    return bands


def extremes(comparison: Comparison, result: Result) -> dict[str, list[Case]]:
    """Return the rows that gained and lost most on average.

    Each is shown with the seed nearest to its mean, among the seeds that changed in the same direction.
    """
    changes = _changes(comparison, result)
    means = changes.mean(axis=0)
    typical = np.where(changes * means > 0, abs(changes - means), np.inf).argmin(axis=0)
    return {
        name: [
            _case(comparison, result, typical[row], row, means[row])
            for row in np.argsort(-sign * means, kind="stable")[:_ROWS_SHOWN]
            if sign * means[row] > 0
        ]
        for name, sign in (("gained", 1), ("lost", -1))
    }


def borrowed(comparison: Comparison) -> dict[str, Borrowed]:
    """Count what predictions took from their neighbours, for each setting that shows neighbours."""
    task = comparison.task
    counted = {}
    if not task.implements(Task.unsupported):
        return {}
    for result in comparison.results:
        if not any(item.neighbours for item in result.items):
            continue
        changes = _changes(comparison, result)
        count = 0
        wrongly = 0
        cases = dict[int, Case]()
        for seed, row in np.ndindex(changes.shape):
            case = _case(comparison, result, seed, row, changes.item(seed, row))
            offered = task.unsupported("\n".join(other.target for other in case.neighbours), case.given)
            facts = task.unsupported(case.after, case.given) & offered
            count += bool(facts)
            if wrong := sorted(facts & task.unsupported(case.after, case.gold)):
                wrongly += 1
                cases.setdefault(row, case._replace(borrowed=wrong))
        counted[result.name] = Borrowed(changes.size, count, wrongly, list(cases.values())[:_ROWS_SHOWN])
    return counted


def _changes(comparison: Comparison, result: Result) -> np.ndarray:
    """Return how much each row adds to the difference from the first setting. The shape is (seeds, rows)."""
    return np.array(list(map(StatisticsTable.influences, comparison.results[0].tables, result.tables)))


def _case(comparison: Comparison, result: Result, seed: int, row: int, change: float) -> Case:
    first = comparison.results[0]
    item = result.items[row]
    given = " | ".join(item.row.input_texts().values())
    gold = item.row.gold_text()
    before = _as_text(first.predictions[seed][row])
    after = _as_text(result.predictions[seed][row])
    if before == after and change:  # the same words were found at another position
        before = _with_positions(first.predictions[seed][row])
        after = _with_positions(result.predictions[seed][row])
    return Case(row + 1, change, given, gold, before, after, item.neighbours or first.items[row].neighbours)


def _as_text(prediction: object) -> str:
    if prediction is None:
        return ""
    if isinstance(prediction, dict):
        return ", ".join(f"{field}: {value}" for field, value in prediction.items() if value)
    return ", ".join(map(str, prediction)) if isinstance(prediction, list) else str(prediction)


def _with_positions(prediction: object) -> str:
    """Return a prediction as text, with the character at which each of its spans starts."""
    if not isinstance(prediction, list):
        return _as_text(prediction)
    return ", ".join(f"{span} at {span.start}" if hasattr(span, "start") else str(span) for span in prediction)
