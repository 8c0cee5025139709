"""`gen train`"""

from pathlib import Path

from gen import ranks
from gen.config.loading import load_config
from gen.config.schema import Config
from gen.reading.reader import Reader
from gen.run_folder import RunFolder
from gen.tasks import task_for
from gen.tasks.base import Metrics
from gen.training.splits import Splits
from gen.writing.files import Files


def train(path: Path, overrides: list[str], *, overwrite: bool, skip: bool) -> Metrics:
    config = load_config(path, overrides)
    with ranks.joined(config.device):
        splits = ranks.leader_alone(lambda: read_splits(path, config, overwrite=overwrite, skip=skip))

        from gen.training.pipeline import train_run

        train_run(splits or Splits(Reader(task_for(config))))
    return RunFolder(config.output).read_metrics()


def read_splits(path: Path, config: Config, *, overwrite: bool, skip: bool) -> Splits:
    with Files([path, *config.files()], overwrite=overwrite) as files:
        splits = Splits(Reader(task_for(config), files.side_file(config.output, skip=skip)))
        splits.read()
    return splits
