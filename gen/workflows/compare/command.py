"""Implements `gen compare` and `gen.compare`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gen.config.sources import ConfigSource
from gen.errors import GenError, suggest
from gen.io.files import Files
from gen.io.output import write_text
from gen.io.records import Flags
from gen.tasks.registry import task_for
from gen.utils.console import captured, log
from gen.workflows.compare.arms import read_arms
from gen.workflows.compare.grid import grid
from gen.workflows.compare.report import as_markdown, as_rows, report_page
from gen.workflows.compare.results import Comparison
from gen.workflows.job_config import JobConfig


class Compared(list[dict[str, Any]]):
    """Holds one dict for each setting, ready for a DataFrame. It prints as the table of `gen compare`."""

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
    """Train each setting with several seeds, and compare their scores. Runs that exist already are not trained again.

    Args:
        config: a YAML file or a mapping.
        vary: the keys and their values, as on the command line or as a mapping.
        overrides: changes to the config that apply to every setting.
        seeds: the number of runs for each setting.
        metric: the metric to compare. The default is the task's main one.
        report: an HTML file to write.
        overwrite: replace that file, or an earlier side file of bad rows.
        skip_bad_rows: write bad rows to a side file and go on.

    Returns:
        A list with a dict for each setting. It prints as a table.

    Example:
        `print(gen.compare("headlines.yaml", {"retrieval.k": [0, 3]}, seeds=2))`
    """
    job = JobConfig(config, overrides)
    flags = Flags(overwrite, skip_bad_rows)
    page = Path(report) if report else None
    settings = grid(job.settings, vary, seeds, job.overrides)
    task = task_for(settings[0].runs[0])
    if metric and metric not in task.metric_type.names:
        raise GenError(f"--metric: unknown metric {metric!r}; {suggest(metric, task.metric_type.names)}")
    with Files(flags) as files:
        with files.together():
            files.report(page)
            bad_rows = files.side_file(settings[0].runs[0].output.parent)
        arms = read_arms(job, settings, bad_rows)
        bad_rows.publish()
        from gen.models.devices import own_random_state
        from gen.training.pipeline import train_run

        # Seed by seed, so that after an interruption fewer seeds already give a table.
        runs = [(arm, arm.setting.runs[seed]) for seed in range(seeds) for arm in arms]
        for number, (arm, run) in enumerate(runs, start=1):
            log.info(f"Run {number} of {len(runs)}: {arm.setting.name}, seed {run.seed}.")
            with own_random_state():
                train_run(arm.job(run), keep_predictions=True)
        with captured():  # each run has logged this already
            scored = (arm.job(arm.setting.runs[0]).splits.scored_items() for arm in arms)
            items = [list(by_split.values())[-1] for by_split in scored]  # test, or dev if there is no test
        comparison = Comparison(settings, items, metric or task.metric_type.main)
        if page:
            write_text(page, report_page(comparison))
    return Compared(comparison)
