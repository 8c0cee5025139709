"""The `--run` and `--weight` options: one run, or an ensemble."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from gen.errors import GenError
from gen.run_folder import RunFolder
from gen.tasks import TASKS, task_for

if TYPE_CHECKING:
    from gen.prediction import Predictor


class ChosenRuns:
    """They are checked when this is made. Overrides hold for all, and rows are read as the first one reads them."""

    def __init__(self, paths: Sequence[Path], weights: Sequence[float], overrides: Sequence[str]) -> None:
        self._folders, self._weights = list(map(RunFolder, paths)), weights or [1] * len(paths)
        if len(self._weights) != len(paths) or not all(0 < weight < inf for weight in weights):
            raise GenError("give one --weight above 0 for each --run, in the same order, or none.")
        self._tasks = [task_for(folder.read_config(overrides)) for folder in self._folders]
        self.task, *others = self._tasks
        if others and not self.task.combines:
            able = ", ".join(name for name, task in TASKS.items() if task.combines)
            raise GenError(f"runs of {self.task.config.task} cannot be combined, only those of {able}. Give one --run.")
        configs = [task.config for task in self._tasks]
        if len({(each.task, each.retrieval.same, each.retrieval.earlier) for each in configs}) > 1:
            raise GenError("the runs differ in task, retrieval.same or retrieval.earlier. Give runs that agree.")

    def load(self) -> Predictor:
        from gen.prediction import Ensemble
        from gen.runs import load_predictor

        runs = list(map(load_predictor, self._folders, self._tasks))
        return Ensemble(runs, self._weights) if len(runs) > 1 else runs[0]
