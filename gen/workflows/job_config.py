"""Handles a config as a command or a Python caller gives it: a file or a mapping, whose data may be in memory."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gen.config.schema import Config
from gen.config.sources import ConfigSource, listed_overrides
from gen.datasets.reader import RowReader
from gen.datasets.splits import Splits, read_rows
from gen.inference.run_folder import protect_run_files
from gen.io.files import Files
from gen.io.named_files import protect_config_files
from gen.io.objects import Rows, holds_rows
from gen.io.records import BadRows, Flags
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from gen.training.job import Budget, TrainingJob, resolve_here
from gen.utils.inputs import protect_input


class JobConfig:
    """Holds a config with its overrides. In `settings`, a placeholder file name stands for rows given in memory."""

    def __init__(self, source: ConfigSource, overrides: Iterable[str]) -> None:
        self.settings = source
        self.overrides = listed_overrides(overrides)
        self._given = dict[Path, Rows]()
        self.path = None if isinstance(source, Mapping) else Path(source)
        if isinstance(source, Mapping) and isinstance(data := source.get("data"), Mapping):
            names = {key: f"<{key} rows>" for key in ("train", "dev", "test") if holds_rows(data.get(key))}
            self.settings = {**source, "data": {**data, **names}}
            self._given = {Path(name): data[key] for key, name in names.items()}

    def load(self) -> Config:
        """Return the validated config, with the overrides applied."""
        return load_config(self.settings, self.overrides)

    def reader(self, config: Config, bad_rows: BadRows | None = None) -> RowReader[Any]:
        """Return a reader of the config's data, and protect its files from being replaced by an output."""
        if self.path:
            protect_input(self.path)
        protect_config_files(config)
        protect_run_files(Path(config.model))
        return RowReader(task_for(config), bad_rows, given=self._given)

    def training_job(self, config: Config, flags: Flags, *, resumes: bool = True) -> TrainingJob:
        """Read the data and resolve the config. Unless it `resumes`, the output folder is not looked at."""
        budget = Budget.from_now()
        with Files(flags) as files:
            reader = self.reader(config, files.side_file(config.output))
            rows = read_rows(reader)
            resolved = resolve_here(config, rows)
            if resumes:
                job = TrainingJob.of(resolved, reader, rows, budget)
            else:
                job = TrainingJob(resolved, Splits(reader.with_config(resolved.config), rows), budget)
            job.splits.read_corpus()
        return job
