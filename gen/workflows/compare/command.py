"""`gen compare`"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from gen.config.schema import Config
from gen.datasets.reader import RowReader
from gen.datasets.splits import Splits
from gen.errors import GenError, suggest
from gen.inference.run_folder import RunFolder
from gen.io.files import Files
from gen.io.output import write_text
from gen.io.records import BadRows, Flags
from gen.tasks.registry import task_for
from gen.utils.console import captured, log
from gen.workflows.compare.grid import Setting, grid
from gen.workflows.compare.report import as_markdown, report_page
from gen.workflows.compare.results import Comparison, same_rows


def compare(
    path: Path, vary: list[str], seeds: int, overrides: list[str], metric: str | None, report: Path | None, flags: Flags
) -> str:
    """Train every run that is missing, and give the table."""
    settings = grid(path, vary, seeds, overrides)
    task = task_for(settings[0].runs[0])
    if metric and metric not in task.metric_type.names:
        raise GenError(f"--metric: unknown metric {metric!r}; {suggest(metric, task.metric_type.names)}")
    reads = chain.from_iterable(each.runs[0].files() for each in settings)
    with Files([path, *reads], flags) as files:
        files.report(report)
        bad_rows = files.side_file(settings[0].runs[0].output.parent)
        splits = _with_shared_rows(settings, bad_rows)
        bad_rows.publish()

        from gen.training.pipeline import train_run

        # Seed by seed, so that after an interruption fewer seeds already give a table.
        runs = [(setting.name, setting.runs[seed]) for seed in range(seeds) for setting in settings]
        for number, (name, config) in enumerate(runs, start=1):
            log.info(f"Run {number} of {len(runs)}: {name}, seed {config.seed}.")
            train_run(_splits(config, bad_rows), keep_predictions=True)
        with captured():  # each run has said it
            items = [list(each.scored_items().values())[-1] for each in splits]
        comparison = Comparison(settings, items, metric or task.metric_type.main)
        if report:
            write_text(report, report_page(comparison))
    return as_markdown(comparison)


def _with_shared_rows(settings: Sequence[Setting], bad_rows: BadRows) -> list[Splits]:
    """Reads the files of every setting before any is trained."""
    splits = [_splits(setting.runs[0], bad_rows) for setting in settings]
    if not (rows := splits[0].final_rows):
        raise GenError("there are no rows to compare on. Give a data.test or a data.dev.")
    for setting, own in zip(settings, splits, strict=True):
        own.read()
        if not same_rows(own.final_rows, rows):
            names = f"{settings[0].name} and {setting.name}"
            raise GenError(f"{names} would be scored on different rows. Give one data.test.")
    return splits


def _splits(config: Config, bad_rows: BadRows) -> Splits:
    return RunFolder(config.output).splits(RowReader(task_for(config), bad_rows))
