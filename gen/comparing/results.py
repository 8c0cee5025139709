"""What the runs of each setting predicted and scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np

from gen.comparing.bootstrap import Tallies, paired_interval, scores
from gen.comparing.grid import Setting
from gen.errors import GenError
from gen.evaluation import Predicted, read_predictions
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

    def __init__(self, settings: Sequence[Setting], rows: Sequence[Any], metric: str) -> None:
        self.task, self.rows, self.metric = task_for(settings[0].runs[0]), rows, metric
        predicted = [[self._read(RunFolder(run.output)) for run in setting.runs] for setting in settings]
        self.nearest = [item.neighbours[0] if item.neighbours else None for item in predicted[0][0].items]
        self.results = list(map(self._result, settings, predicted))
        first, *others = self.results
        self.differences = {
            other.name: Difference(other.mean - first.mean, *paired_interval(first.tallies, other.tallies))
            for other in others
        }

    def _read(self, run: RunFolder) -> Predicted:
        predicted = read_predictions(
            self.task, list(Reader(self.task, overrides=[]).predictions(run.predictions)), renamed={}
        )
        if not same_rows(self.task, predicted.rows, self.rows):
            raise GenError(f"{run.path} was scored on other rows than data.test has now. Name another output.")
        return predicted

    def _result(self, setting: Setting, runs: Sequence[Predicted]) -> Result:
        task, k, predictions = self.task, setting.runs[0].retrieval.k, [run.predictions for run in runs]
        metrics = [task.score(self.rows, each) for each in predictions]
        return Result(
            setting.name,
            [item.nearest(k) for item in runs[0].items],
            predictions,
            np.array([task.tally(self.rows, each, self.metric) for each in predictions], dtype=float),
            {name: fmean(each[name] for each in metrics) for name in task.metric_names},
        )


def same_rows(task: AnyTask, first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Only the gold fields count: the input may come from another field of the same rows."""
    gold = set(task.gold_fields)
    return [row.model_dump(include=gold) for row in first] == [row.model_dump(include=gold) for row in second]
