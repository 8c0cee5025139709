"""Opens the run or the ensemble that the `--run` and `--weight` options name."""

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
from gen.inference.export_folder import open_folder
from gen.inference.folds_folder import FoldsFolder
from gen.inference.hub import local_folder
from gen.inference.run_folder import RunFolder, protect_run_files
from gen.inference.stored_task import stored_task
from gen.io.files import Files, file_digests
from gen.io.records import Flags
from gen.tasks.base import AnyTask, Task
from gen.tasks.loading import load_config
from gen.utils.inputs import recording_inputs

if TYPE_CHECKING:
    from gen.inference.predictor import Predictor

_EXCLUDED_FROM_DIGEST: dict[str, Any] = {
    "device": True,
    "decoding": {"batch_size", "batch_tokens"},
    "retrieval": {"url", "ca_file", "ca_fingerprint", "retry_seconds"},
}


class ChosenRuns:
    """Checks one or more runs, and loads their models on request.

    Overrides apply to all runs. Rows are read with the settings of the first run.
    """

    def __init__(self, paths: Sequence[Path], weights: Sequence[float], overrides: Sequence[str]) -> None:
        self.name = " + ".join(path.absolute().name for path in paths)  # as the server's page shows it
        self._given = (paths, weights, overrides)
        with recording_inputs() as self.inputs:
            self._open(paths, weights, overrides)

    def with_defaults(self, defaults: Sequence[str]) -> ChosenRuns:
        """Return the same runs with more overrides, over which the user's own win."""
        paths, weights, overrides = self._given
        return ChosenRuns(paths, weights, [*defaults, *overrides])

    def _open(self, paths: Sequence[Path], weights: Sequence[float], overrides: Sequence[str]) -> None:
        weights = weights or [1] * len(paths)
        if len(weights) != len(paths) or not all(0 < weight < inf for weight in weights):
            raise GenError("give one --weight above 0 for each --run, in the same order, or none.")
        self._folders = list[RunFolder]()
        self._weights = list[float]()
        for path, weight in zip(map(local_folder, paths), weights, strict=True):
            folds = FoldsFolder(path)
            runs = folds.runs() if folds.exists() else [path]
            self._folders += map(open_folder, runs)
            self._weights += [weight / len(runs) if len(runs) > 1 else weight] * len(runs)
            protect_run_files(path)
        self._tasks = [stored_task(folder, folder.read_config(overrides)) for folder in self._folders]
        self.task, *others = self._tasks
        if others and not self.task.implements(Task.combine):
            raise GenError(f"runs of {self.task.config.task} cannot be combined into an ensemble. Give one --run.")
        configs = [task.config for task in self._tasks]
        if len({(config.task, config.retrieval.same, config.retrieval.earlier) for config in configs}) > 1:
            raise GenError("the runs differ in task, retrieval.same or retrieval.earlier. Give runs that agree.")
        for key in self.task.config.fixed_keys:
            if len({config.value(key) or None for config in configs}) > 1:
                raise GenError(f"the runs differ in {key}. Give runs that agree.")

    def files(self, flags: Flags) -> Files:
        """Return the `Files` of a command that uses the runs. It replaces neither their files nor their data."""
        return Files(flags, self.inputs, self._check_is_not_training_data)

    def _check_is_not_training_data(self, output: Path, role: str) -> None:
        for folder in self._folders:
            folder.training_files().check_output(output, role)

    def digest(self, *more: Any) -> str:
        """Return a digest of `more` and of everything that affects the predictions, apart from rounding."""
        settings = list(map(_settings, self._folders, self._tasks))
        stored = [[folder.weights_digest(), corpus_size(folder.index)] for folder in self._folders]
        stored += ([file_digest] for file_digest in file_digests(self.task.config.files_to_store()))
        return sha256(json.dumps([settings, stored, self._weights, more]).encode()).hexdigest()

    def load(self) -> Predictor:
        """Load the models, and return one predictor for all of them."""
        from gen.inference.predictor import Ensemble, load_predictor

        runs = list(map(load_predictor, self._folders, self._tasks))
        return Ensemble(runs, self._weights) if len(runs) > 1 else runs[0]


def _settings(folder: RunFolder, task: AnyTask) -> dict[str, Any]:
    """Return a run's settings without the keys that are newer than the run, so that an upgrade keeps its digest."""
    config = task.config.updated(task.measurements.by_key(task.measurement_keys))
    stored = stored_keys(folder.config)
    changed = changed_keys(load_config(folder.config), config)
    settings: dict[str, Any] = config.model_dump(mode="json", exclude=_EXCLUDED_FROM_DIGEST)
    for name, section in config:
        if not isinstance(section, Section):
            continue
        for key in type(section).model_fields:
            if not any(path.startswith(f"{name}.{key}") for path in (*stored, *changed)):
                settings[name].pop(key, None)
    return {name: value for name, value in settings.items() if value != {}}
