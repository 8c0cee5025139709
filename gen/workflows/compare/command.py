"""`gen compare` and `gen.compare`"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gen.config.schema import Config
from gen.config.sources import ConfigSource
from gen.errors import GenError, suggest
from gen.io.files import Files
from gen.io.output import write_text
from gen.io.records import BadRows, Flags
from gen.tasks.registry import task_for
from gen.training.recipe.choices import PlannedSplits
from gen.utils.console import captured, log
from gen.workflows.compare.grid import Setting, grid
from gen.workflows.compare.report import as_markdown, as_rows, report_page
from gen.workflows.compare.results import Comparison, same_rows
from gen.workflows.job_config import JobConfig


class Compared(list[dict[str, Any]]):
    """A row for each setting, for a DataFrame. It prints as the table of `gen compare`."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__(as_rows(comparison))
        self._table = as_markdown(comparison)

    def __str__(self) -> str:
        return self._table

    _repr_markdown_ = __str__


def compare(
    config: ConfigSource,
    vary: str | Sequence[str] | Mapping[str, Sequence[Any]],
    overrides: Iterable[str] = (),
    *,
    seeds: int = 3,
    metric: str | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
    skip_bad_rows: bool = False,
) -> Compared:
    """Train every run that is missing. `vary` is as on the command line, or such as `{"retrieval.k": [0, 3]}`."""
    job, flags, page = JobConfig(config, overrides), Flags(overwrite, skip_bad_rows), Path(report) if report else None
    settings = grid(job.settings, vary, seeds, job.overrides)
    task = task_for(settings[0].runs[0])
    if metric and metric not in task.metric_type.names:
        raise GenError(f"--metric: unknown metric {metric!r}; {suggest(metric, task.metric_type.names)}")
    with Files(flags) as files:
        with files.together():
            files.report(page)
            bad_rows = files.side_file(settings[0].runs[0].output.parent)
        splits = _with_shared_rows(job, settings, bad_rows)
        bad_rows.publish()

        from gen.models.devices import own_random_state
        from gen.training.pipeline import train_run

        # Seed by seed, so that after an interruption fewer seeds already give a table.
        runs = [(setting.name, setting.runs[seed]) for seed in range(seeds) for setting in settings]
        for number, (name, run) in enumerate(runs, start=1):
            log.info(f"Run {number} of {len(runs)}: {name}, seed {run.seed}.")
            with own_random_state():
                train_run(_splits(job, run, bad_rows), keep_predictions=True)
        with captured():  # each run has said it
            items = [list(each.scored_items().values())[-1] for each in splits]
        comparison = Comparison(settings, items, metric or task.metric_type.main)
        if page:
            write_text(page, report_page(comparison))
    return Compared(comparison)


def _with_shared_rows(job: JobConfig, settings: Sequence[Setting], bad_rows: BadRows) -> list[PlannedSplits]:
    """Reads the files of every setting before any is trained."""
    splits = [_splits(job, setting.runs[0], bad_rows) for setting in settings]
    if not (rows := splits[0].final_rows):
        raise GenError("there are no rows to compare on. Give a data.test or a data.dev.")
    for setting, own in zip(settings, splits, strict=True):
        own.read()
        if not same_rows(own.final_rows, rows):
            names = f"{settings[0].name} and {setting.name}"
            raise GenError(f"{names} would be scored on different rows. Give one data.test.")
    return splits


def _splits(job: JobConfig, config: Config, bad_rows: BadRows) -> PlannedSplits:
    if not config.data.test:  # there must be rows to compare on, however few can be spared
        config = config.with_values("data", hold_out=config.data.hold_out)
    return PlannedSplits(job.reader(config, bad_rows))
