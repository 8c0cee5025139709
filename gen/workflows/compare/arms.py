"""Reads the rows and resolves the config of each setting, so that the settings differ only in the varied keys."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from gen.config.choices import Choice, Resolved
from gen.config.schema import Config
from gen.config.sources import changed_keys
from gen.datasets.reader import RowReader
from gen.datasets.splits import SplitRows, read_rows
from gen.errors import GenError
from gen.io.records import BadRows
from gen.training.job import Budget, TrainingJob, resolve_here
from gen.workflows.compare.grid import Setting
from gen.workflows.compare.results import same_rows
from gen.workflows.job_config import JobConfig

# The recipe adjusts these sections to the time budget, which almost any key can affect.
_HELD_EQUAL = ("lengths.", "training.", "decoding.")
# If one of these is varied, the first setting's choices may be wrong for the others, or not possible at all.
_NEED_OWN_CHOICES = (
    "model",
    "device",
    "language",
    "data.",
    "tokenizer.",
    "training.minutes",
    "training.epochs",
    "training.max_steps",
    "training.lora.",
    "training.freeze_",
    "training.keep_layers",
    "training.head",
)


class Arm(NamedTuple):
    """Holds a setting with its rows and its resolved config, which all of its seeds share."""

    setting: Setting
    reader: RowReader[Any]
    rows: SplitRows
    resolved: Resolved

    def job(self, run: Config) -> TrainingJob:
        """Return the training of one seed."""
        resolved = self.resolved.for_run(seed=run.seed, output=run.output)
        return TrainingJob.of(resolved, self.reader, self.rows, Budget.from_now())


def read_arms(job: JobConfig, settings: Sequence[Setting], bad_rows: BadRows) -> list[Arm]:
    """Read the files of every setting, and check that all will be scored on the same rows."""
    arms = list[Arm]()
    for setting in settings:
        config = setting.runs[0]
        if not config.data.test:  # there must be rows to compare on, however few can be spared
            config = config.updated({"data.hold_out": config.data.hold_out})
        reader = job.reader(config, bad_rows)
        rows = read_rows(reader)
        resolved = resolve_here(config, rows)
        if arms:
            resolved = resolved.with_replaced(_as_in_first(arms[0].resolved, resolved, setting.varied))
        arms.append(Arm(setting, reader, rows, resolved))
    _check_scored_rows(arms)
    return arms


def _as_in_first(first: Resolved, other: Resolved, varied: Collection[str]) -> Iterator[Choice]:
    """Yield the first setting's value for each key that differs only as a side effect of the varied keys."""
    if any(key.startswith(_NEED_OWN_CHOICES) for key in changed_keys(first.given, other.given) if key in varied):
        return
    for key in changed_keys(first.config, other.config):
        if key.startswith(_HELD_EQUAL) and key not in varied:
            yield Choice(key, first.config.value(key), "It is the same as in the first setting of the comparison.")


def _check_scored_rows(arms: Sequence[Arm]) -> None:
    """Raise an error unless there are rows to score, and they are the same in every setting."""
    splits = [arm.job(arm.setting.runs[0]).splits for arm in arms]
    if not (rows := splits[0].final_rows):
        raise GenError("there are no rows to compare on. Give a data.test or a data.dev.")
    for arm, arm_splits in zip(arms, splits, strict=True):
        arm_splits.read_corpus()
        if not same_rows(arm_splits.final_rows, rows):
            names = f"{arms[0].setting.name} and {arm.setting.name}"
            raise GenError(f"{names} would be scored on different rows. Give one data.test.")
