"""`gen compare`"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from gen.comparing.grid import Setting, grid
from gen.comparing.report import report_page
from gen.comparing.results import Comparison, same_rows
from gen.comparing.table import as_markdown
from gen.console import captured, log
from gen.errors import GenError, suggest
from gen.reading.bad_rows import BadRows
from gen.reading.reader import Reader
from gen.tasks import task_for
from gen.training.splits import Splits
from gen.writing.files import Files
from gen.writing.output import write_text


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
    reads = chain.from_iterable(each.runs[0].files() for each in settings)
    with Files([path, *reads], overwrite=overwrite) as files:
        files.report(report)
        bad_rows = files.side_file(settings[0].runs[0].output.parent, skip=skip)
        splits = _with_shared_rows(settings, bad_rows)
        bad_rows.publish()

        from gen.training.pipeline import train_run

        # Seed by seed, so that after an interruption fewer seeds already give a table.
        runs = [(setting.name, setting.runs[seed]) for seed in range(seeds) for setting in settings]
        for number, (name, config) in enumerate(runs, start=1):
            log.info(f"Run {number} of {len(runs)}: {name}, seed {config.seed}.")
            train_run(Splits(Reader(task_for(config), bad_rows)), keep_predictions=True)
        with captured():  # each run has said it
            items = [list(each.scored_items().values())[-1] for each in splits]
        comparison = Comparison(settings, items, metric or task.main_metric)
        print(as_markdown(comparison))
        if report:
            write_text(report, report_page(comparison))


def _with_shared_rows(settings: Sequence[Setting], bad_rows: BadRows) -> list[Splits]:
    """Reads the files of every setting before any is trained."""
    splits = [Splits(Reader(task_for(setting.runs[0]), bad_rows)) for setting in settings]
    if not (rows := splits[0].final_rows):
        raise GenError("there are no rows to compare on. Give a data.test or a data.dev.")
    for setting, own in zip(settings, splits, strict=True):
        own.read()
        if not same_rows(splits[0].task, own.final_rows, rows):
            names = f"{settings[0].name} and {setting.name}"
            raise GenError(f"{names} would be scored on different rows. Give one data.test.")
    return splits
