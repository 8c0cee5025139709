"""Reads and scores what the runs of each setting predicted."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from gen.config.sources import changed_keys
from gen.errors import GenError
from gen.inference.evaluation import stored_predictions
from gen.inference.run_folder import RunFolder
from gen.inference.stored_task import stored_task
from gen.metrics.bootstrap import StatisticsTable, paired_interval
from gen.tasks.loading import load_config
from gen.tasks.rows import Row
from gen.types import Item
from gen.workflows.compare.grid import Setting


@dataclass(frozen=True)
class Result:
    """Holds the predictions and scores of one setting, for all of its seeds."""

    name: str
    items: Sequence[Item[Any]]  # with the neighbours that the model was shown
    predictions: list[Sequence[Any]]  # for each seed
    tables: list[StatisticsTable]  # for each seed
    means: dict[str, float]  # of every metric
    also_differs: dict[str, Any]  # the values, apart from the varied ones, that are not the first setting's

    @property
    def by_seed(self) -> list[float]:
        return [table.score() for table in self.tables]

    @property
    def mean(self) -> float:
        return fmean(self.by_seed)

    @property
    def spread(self) -> float | None:
        """Return the standard deviation of the seeds' scores, or None if there is only one seed."""
        return stdev(self.by_seed) if len(self.by_seed) > 1 else None


@dataclass(frozen=True)
class Difference:
    """Holds a setting's mean minus that of the first setting, with its 95% interval."""

    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "not sure"


class Comparison:
    """Scores all settings with the first one's metric, so that none can win by changing the metric."""

    def __init__(self, settings: Sequence[Setting], items: Sequence[Sequence[Item[Any]]], metric: str) -> None:
        """Read the predictions of all runs. For each setting, `items` has the scored rows with their neighbours."""
        first_run = RunFolder(settings[0].runs[0].output)
        self.task = stored_task(first_run, load_config(first_run.config))
        self.rows = [item.row for item in items[0]]
        self.metric = metric
        self.scorer = self.task.metric()
        self.nearest = [item.neighbours[0] if item.neighbours else None for item in items[0]]
        self.results = list(map(self._result, settings, items))
        first, *others = self.results
        self.differences = {
            other.name: Difference(other.mean - first.mean, *paired_interval(first.tables, other.tables))
            for other in others
        }

    def _read(self, run: RunFolder) -> Sequence[Any]:
        """Return a run's stored predictions, after checking that they are for the compared rows."""
        _, predicted = stored_predictions(self.task, run.predictions)
        if not same_rows(predicted.rows, self.rows):
            raise GenError(f"{run.path} was scored on other rows than are held out now. Name another output.")
        return predicted.predictions

    def _result(self, setting: Setting, items: Sequence[Item[Any]]) -> Result:
        metric = self.scorer
        config = load_config(RunFolder(setting.runs[0].output).config)
        changes = changed_keys(self.task.config, config)
        also_differs = {key: value for key, value in changes.items() if key not in {*setting.varied, "output"}}
        predictions = [self._read(RunFolder(run.output)) for run in setting.runs]
        statistics = [list(map(metric.statistics, self.rows, of_seed)) for of_seed in predictions]
        tables = [StatisticsTable(metric, self.metric, of_seed) for of_seed in statistics]
        summaries = list(map(metric.summary, statistics))
        names = (*metric.names, *metric.faults)
        means = {name: fmean(summary.get(name, 0) for summary in summaries) for name in names}
        shown = [item.nearest(config.retrieval.k) for item in items]
        return Result(setting.name, shown, predictions, tables, means, also_differs)


def same_rows(first: Sequence[Row], second: Sequence[Row]) -> bool:
    """Return whether the rows' gold fields are equal. The input may come from another field of the same rows."""
    one, other = ([row.model_dump(include=set(row.gold_fields)) for row in rows] for rows in (first, second))
    return one == other
