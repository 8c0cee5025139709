"""Where a difference comes from: which rows, how near their neighbours are, and what was taken from them."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gen.metrics.bootstrap import StatisticsTable
from gen.tasks.base import Retrieves, Task
from gen.types import Retrieved
from gen.workflows.compare.results import Comparison, Result
from retrieval.words import dice, word_set

_BANDS, _ROWS_SHOWN = 5, 8


class Band(NamedTuple):
    lowest: float
    highest: float
    rows: int
    scores: list[float]  # of each setting


class Case(NamedTuple):
    row: int  # from 1
    change: float
    given: str
    gold: str
    before: str
    after: str
    neighbours: Sequence[Retrieved]
    borrowed: Sequence[str] = ()


class Borrowed(NamedTuple):
    predictions: int  # over all seeds
    borrowing: int
    wrongly: int  # the gold text does not have it either
    cases: list[Case]


def by_similarity(comparison: Comparison) -> list[Band]:
    """Rows in equal parts, by the words that they share with their nearest neighbour in the first setting."""
    task, language = comparison.task, comparison.task.config.language
    if not (any(comparison.nearest) and isinstance(task, Retrieves)):
        return []
    similarity = np.array([
        dice(word_set(task.document(row).source, language), word_set(nearest.source, language)) if nearest else 0
        for row, nearest in zip(comparison.rows, comparison.nearest, strict=True)
    ])  # fmt: skip
    bands = []
    for rows in np.array_split(similarity.argsort(kind="stable"), min(_BANDS, len(similarity))):
        times = np.bincount(rows, minlength=len(similarity))
        means = [fmean(table.score(times) for table in result.tables) for result in comparison.results]
        bands.append(Band(similarity[rows[0]], similarity[rows[-1]], len(rows), means))
    return bands


def extremes(comparison: Comparison, result: Result) -> dict[str, list[Case]]:
    """The rows that gained and lost most over the seeds, each with the seed that is nearest to its mean."""
    changes = _changes(comparison, result)
    means = changes.mean(axis=0)
    typical = abs(changes - means).argmin(axis=0)
    return {
        name: [
            _case(comparison, result, typical[row], row, means[row])
            for row in np.argsort(-sign * means, kind="stable")[:_ROWS_SHOWN]
            if sign * means[row] > 0
        ]
        for name, sign in (("gained", 1), ("lost", -1))
    }


def borrowed(comparison: Comparison) -> dict[str, Borrowed]:
    """What predictions took from their neighbours, for the settings that show any."""
    task, counted = comparison.task, {}
    if not task.implements(Task.unsupported):
        return {}
    for result in (each for each in comparison.results if any(item.neighbours for item in each.items)):
        changes, count, wrongly, cases = _changes(comparison, result), 0, 0, dict[int, Case]()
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
    """(seeds, rows): how much each row adds to the difference from the first setting."""
    return np.array(list(map(StatisticsTable.influences, comparison.results[0].tables, result.tables)))


def _case(comparison: Comparison, result: Result, seed: int, row: int, change: float) -> Case:
    first, item = comparison.results[0], result.items[row]
    given, gold = " | ".join(item.row.input_texts().values()), item.row.gold_text()
    before, after = (_shown(each.predictions[seed][row]) for each in (first, result))
    return Case(row + 1, change, given, gold, before, after, item.neighbours or first.items[row].neighbours)


def _shown(prediction: object) -> str:
    if prediction is None:
        return ""
    return ", ".join(map(str, prediction)) if isinstance(prediction, list) else str(prediction)
