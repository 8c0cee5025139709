"""What the runs of each setting predicted and scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np

from gen.comparing.bootstrap import Tallies, paired_interval, scores
from gen.comparing.grid import Setting
from gen.errors import GenError
from gen.evaluation import read_predictions
from gen.reading.reader import Reader
from gen.run_folder import RunFolder
from gen.tasks import AnyTask, task_for
from gen.tasks.base import Item


@dataclass(frozen=True)
class Result:
    name: str
    items: Sequence[Item[Any]]  # with the neighbours that the model was shown
    predictions: list[Sequence[Any]]  # for each seed
    tallies: Tallies
    means: dict[str, float]  # of every metric

    @property
    def by_seed(self) -> list[float]:
        return list(map(float, scores(self.tallies)))

    @property
    def mean(self) -> float:
        return fmean(self.by_seed)

    @property
    def spread(self) -> float | None:
        return stdev(self.by_seed) if len(self.by_seed) > 1 else None


@dataclass(frozen=True)
class Difference:
    """From the first setting."""

    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "not sure"


class Comparison:
    """Every setting is scored as the first one says, so a setting cannot win by changing the metric."""

    def __init__(self, settings: Sequence[Setting], items: Sequence[Sequence[Item[Any]]], metric: str) -> None:
        """`items` has, for each setting, the rows that are scored with their neighbours."""
        self.task, self.rows, self.metric = task_for(settings[0].runs[0]), [item.row for item in items[0]], metric
        self.nearest = [item.neighbours[0] if item.neighbours else None for item in items[0]]
        self.results = list(map(self._result, settings, items))
        first, *others = self.results
        self.differences = {
            other.name: Difference(other.mean - first.mean, *paired_interval(first.tallies, other.tallies))
            for other in others
        }

    def _read(self, run: RunFolder) -> Sequence[Any]:
        task = task_for(self.task.config.with_values("data", fields={}, encoding="utf-8"))
        _, predicted = read_predictions(Reader(task), run.predictions)
        if not same_rows(task, predicted.rows, self.rows):
            raise GenError(f"{run.path} was scored on other rows than are held out now. Name another output.")
        return predicted.predictions

    def _result(self, setting: Setting, items: Sequence[Item[Any]]) -> Result:
        task, k = self.task, setting.runs[0].retrieval.k
        predictions = [self._read(RunFolder(run.output)) for run in setting.runs]
        metrics = [task.score(self.rows, each) for each in predictions]
        return Result(
            setting.name,
            [item.nearest(k) for item in items],
            predictions,
            np.array([task.tally(self.rows, each, self.metric) for each in predictions], dtype=float),
            {name: fmean(each[name] for each in metrics) for name in task.metric_names},
        )


def same_rows(task: AnyTask, first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Only the gold fields count: the input may come from another field of the same rows."""
    gold = set(task.gold_fields)
    return [row.model_dump(include=gold) for row in first] == [row.model_dump(include=gold) for row in second]
