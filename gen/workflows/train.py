"""`gen train` and `gen.train`"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gen.config.sources import ConfigSource
from gen.datasets.splits import SplitRows, Splits
from gen.inference.run_folder import RunFolder
from gen.io.records import Flags
from gen.models import processes
from gen.training.job import Budget, TrainingJob
from gen.types import Metrics
from gen.workflows.folds import train_folds
from gen.workflows.job_config import JobConfig

if TYPE_CHECKING:
    from gen.inference.run import Run


def train(
    config: ConfigSource,
    overrides: Iterable[str] = (),
    *,
    folds: int | None = None,
    overwrite: bool = False,
    skip_bad_rows: bool = False,
) -> Run:
    """Train a model, or resume an interrupted training.

    Args:
        config: a YAML file or a mapping. In a mapping, `data.train`, `data.dev` and `data.test` may be rows in memory.
        overrides: changes to the config, written as on the command line.
        folds: cross-validate with this many folds. The result is their ensemble.
        overwrite: replace an earlier side file of bad rows.
        skip_bad_rows: write bad rows to a side file and go on.

    Returns:
        The trained run.

    Example:
        `run = gen.train("headlines.yaml", ["training.minutes=10"])`
    """
    from gen.inference.run import load
    from gen.models.devices import own_random_state

    checked = (job := JobConfig(config, overrides)).load()
    with own_random_state():
        train_and_score(job, folds, Flags(overwrite, skip_bad_rows))
    return load(checked.output.absolute(), [f"trust_remote_code={checked.trust_remote_code}"])


def train_and_score(job: JobConfig, folds: int | None, flags: Flags) -> Metrics:
    config = job.load()
    if folds is not None:
        return train_folds(job, config, folds, flags)
    with processes.joined(config.device):
        training = processes.only_on_main(lambda: job.training_job(config, flags))
        resolved = processes.broadcast(training and training.resolved)
        if not training:  # only the main process has the rows
            training = TrainingJob(resolved, Splits(job.reader(resolved.config), SplitRows((), ())), Budget.from_now())
        from gen.training.pipeline import train_run

        train_run(training)
    return RunFolder(config.output).read_metrics()
