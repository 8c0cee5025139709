"""A config as a command or a Python caller gives it: a file or a mapping, whose data may be rows in memory."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gen.config.schema import Config
from gen.config.sources import ConfigSource
from gen.datasets.reader import RowReader
from gen.io.files import Files
from gen.io.named_files import protect_config_files
from gen.io.objects import Rows, holds_rows
from gen.io.records import BadRows, Flags
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from gen.training.recipe.choices import PlannedSplits
from gen.utils.inputs import protect_input


class JobConfig:
    """In its `settings`, a name stands for any rows that were given in place of files."""

    def __init__(self, source: ConfigSource, overrides: Iterable[str]) -> None:
        self.settings, self.overrides, self._given = source, list(overrides), dict[Path, Rows]()
        self.path = None if isinstance(source, Mapping) else Path(source)
        if isinstance(source, Mapping) and isinstance(data := source.get("data"), Mapping):
            names = {key: f"<{key} rows>" for key in ("train", "dev", "test") if holds_rows(data.get(key))}
            self.settings = {**source, "data": {**data, **names}}
            self._given = {Path(name): data[key] for key, name in names.items()}

    def load(self) -> Config:
        return load_config(self.settings, self.overrides)

    def reader(self, config: Config, bad_rows: BadRows | None = None) -> RowReader[Any]:
        if self.path:
            protect_input(self.path)
        protect_config_files(config)
        return RowReader(task_for(config), bad_rows, given=self._given)

    def read_splits(self, config: Config, flags: Flags, *, resumes: bool = True) -> PlannedSplits:
        with Files(flags) as files:
            splits = PlannedSplits(self.reader(config, files.side_file(config.output)), resumes=resumes)
            splits.read()
        return splits
