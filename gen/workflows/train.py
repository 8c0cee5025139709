"""`gen train`"""

from pathlib import Path

from gen.config.schema import Config
from gen.datasets.reader import RowReader
from gen.datasets.splits import Splits
from gen.inference.run_folder import RunFolder
from gen.io.files import Files
from gen.io.records import Flags
from gen.models import processes
from gen.tasks.loading import load_config
from gen.tasks.registry import task_for
from gen.types import Metrics


def train(path: Path, overrides: list[str], flags: Flags) -> Metrics:
    config = load_config(path, overrides)
    with processes.joined(config.device):
        splits = processes.only_on_main(lambda: read_splits(path, config, flags))

        from gen.training.pipeline import train_run

        train_run(splits or Splits(RowReader(task_for(config))))
    return RunFolder(config.output).read_metrics()


def read_splits(path: Path, config: Config, flags: Flags) -> Splits:
    with Files([path, *config.files()], flags) as files:
        splits = RunFolder(config.output).splits(RowReader(task_for(config), files.side_file(config.output)))
        splits.read()
    return splits
