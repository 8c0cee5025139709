"""`gen compare`"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from gen.comparing.grid import Setting, grid
from gen.comparing.report import report_page
from gen.comparing.results import Comparison, same_rows
from gen.comparing.table import as_markdown
from gen.console import log
from gen.errors import GenError, suggest
from gen.reading.bad_rows import BadRows
from gen.reading.reader import Reader
from gen.tasks import task_for
from gen.training.splits import Splits
from gen.writing.output import check_report, write_text


def compare(
    path: Path,
    vary: list[str],
    seeds: int,
    overrides: list[str],
    *,
    metric: str | None,
    report: Path | None,
    overwrite: bool,
    skip: bool,
) -> None:
    settings = grid(path, vary, seeds, overrides)
    task = task_for(settings[0].runs[0])
    if metric and metric not in task.metric_names:
        raise GenError(f"--metric: unknown metric {metric!r}; {suggest(metric, task.metric_names)}")
    if report:
        check_report(report, [path, *chain.from_iterable(each.runs[0].files() for each in settings)], overwrite)
    with BadRows.beside(settings[0].runs[0].output.parent, skip=skip) as bad_rows:
        rows = _shared_rows(settings, bad_rows)

    from gen.training.pipeline import train_run

    # Seed by seed, so that after an interruption fewer seeds already give a table.
    runs = [(setting.name, setting.runs[seed]) for seed in range(seeds) for setting in settings]
    for number, (name, config) in enumerate(runs, start=1):
        log.info(f"Run {number} of {len(runs)}: {name}, seed {config.seed}.")
        train_run(Reader(task_for(config), bad_rows), keep_predictions=True)
    comparison = Comparison(settings, rows, metric or task.main_metric)
    print(as_markdown(comparison))
    if report:
        write_text(report, report_page(comparison))


def _shared_rows(settings: Sequence[Setting], bad_rows: BadRows) -> list[Any]:
    """Reads the files of every setting before any is trained."""
    first, *others = settings
    task = task_for(first.runs[0])
    if not (rows := Splits(Reader(task, bad_rows)).final_rows):
        raise GenError("there are no rows to compare on. Give a data.test or a data.dev.")
    for other in others:
        if not same_rows(task, Splits(Reader(task_for(other.runs[0]), bad_rows)).final_rows, rows):
            raise GenError(f"{first.name} and {other.name} would be scored on different rows. Give one data.test.")
    return rows
