"""The `--run` and `--weight` options: one run, or an ensemble."""

from __future__ import annotations

import json
from collections.abc import Sequence
from hashlib import sha256
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gen.config.schema import Section
from gen.config.sources import changed_keys, stored_keys
from gen.corpus.stored import corpus_size
from gen.errors import GenError
from gen.inference.folds_folder import FoldsFolder
from gen.inference.hub import local_folder
from gen.inference.run_folder import RunFolder
from gen.inference.stored_task import stored_task
from gen.io.files import file_digests
from gen.tasks.base import AnyTask, Task
from gen.tasks.loading import load_config
from gen.utils.inputs import protect_input, recording_inputs

if TYPE_CHECKING:
    from gen.inference.predictor import Predictor

_NO_BEARING: dict[str, Any] = {
    "device": True,
    "decoding": {"batch_size", "batch_tokens"},
    "retrieval": {"url", "ca_file", "ca_fingerprint", "retry_seconds"},
}


class ChosenRuns:
    """Checked runs that are not loaded yet. Overrides hold for all, and rows are read as the first reads them."""

    def __init__(self, paths: Sequence[Path], weights: Sequence[float], overrides: Sequence[str]) -> None:
        with recording_inputs() as self.inputs:
            self._open(paths, weights, overrides)

    def _open(self, paths: Sequence[Path], weights: Sequence[float], overrides: Sequence[str]) -> None:
        if len(weights := weights or [1] * len(paths)) != len(paths) or not all(0 < each < inf for each in weights):
            raise GenError("give one --weight above 0 for each --run, in the same order, or none.")
        self._folders = list[RunFolder]()
        self._weights = list[float]()
        for path, weight in zip(map(local_folder, paths), weights, strict=True):
            runs = folds.runs() if (folds := FoldsFolder(path)).exists() else [path]
            self._folders += map(RunFolder, runs)
            self._weights += [weight / len(runs) if runs[1:] else weight] * len(runs)
            if folds.exists():
                protect_input(folds.manifest)
                protect_input(folds.metrics)
        self._tasks = [stored_task(folder, folder.read_config(overrides)) for folder in self._folders]
        self.task, *others = self._tasks
        if others and not self.task.implements(Task.combine):
            raise GenError(f"runs of {self.task.config.task} cannot be combined into an ensemble. Give one --run.")
        configs = [task.config for task in self._tasks]
        if len({(each.task, each.retrieval.same, each.retrieval.earlier) for each in configs}) > 1:
            raise GenError("the runs differ in task, retrieval.same or retrieval.earlier. Give runs that agree.")

    def digest(self, *more: Any) -> str:
        """A digest of all that decides the predictions, but for rounding."""
        settings = list(map(_settings, self._folders, self._tasks))
        stored = [[folder.weights_digest(), corpus_size(folder.index)] for folder in self._folders]
        stored += ([each] for each in file_digests(self.task.config.files_to_store()))
        return sha256(json.dumps([settings, stored, self._weights, more]).encode()).hexdigest()

    def load(self) -> Predictor:
        from gen.inference.predictor import Ensemble, load_predictor

        runs = list(map(load_predictor, self._folders, self._tasks))
        return Ensemble(runs, self._weights) if len(runs) > 1 else runs[0]


def _settings(folder: RunFolder, task: AnyTask) -> dict[str, Any]:
    """A run's settings without keys that are newer than it, so that an upgrade leaves a digest as it is."""
    config = task.config.updated(task.measurements.by_key(task.measurement_keys))
    stored = stored_keys(folder.config)
    changed = changed_keys(load_config(folder.config), config)
    settings: dict[str, Any] = config.model_dump(mode="json", exclude=_NO_BEARING)
    for name, section in config:
        for key in type(section).model_fields if isinstance(section, Section) else ():
            if not any(each.startswith(f"{name}.{key}") for each in (*stored, *changed)):
                settings[name].pop(key, None)
    return {name: value for name, value in settings.items() if value != {}}
