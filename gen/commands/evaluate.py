"""`gen evaluate`"""

from pathlib import Path

from gen.config.loading import load_config
from gen.errors import GenError
from gen.evaluation import Predicted, read_predictions, summarise
from gen.output import check_report, write_page
from gen.run_folder import RunFolder
from gen.tasks import AnyTask, task_for
from gen.tasks.base import Metrics


def evaluate(
    run: Path | None,
    input: Path | None,
    predictions: Path | None,
    task_name: str | None,
    language: str | None,
    overrides: list[str],
    *,
    report: Path | None,
    overwrite: bool,
) -> Metrics:
    file = input or predictions
    if not file or (input and (predictions or task_name)) or bool(run) == bool(task_name):
        raise GenError("give --run DIR with --input FILE, or --predictions FILE with either --task NAME or --run DIR.")
    if language:
        overrides = [f"language={language}", *overrides]
    # Scoring reads none of the three keys that only training needs.
    bare = {"task": task_name, "model": "", "output": "", "data": {"train": ""}}
    task = task_for(RunFolder(run).read_config(overrides) if run else load_config(bare, overrides))
    if report:
        if not task.has_report:
            raise GenError(f"the task {task.config.task} has no report. Leave out --report.")
        check_report(report, [file], overwrite)

    if run and input:
        items, guesses = _predict(task, RunFolder(run), input)
    else:
        items, guesses = read_predictions(task, file, task.config.data.fields)
    metrics = summarise(task, items, guesses)
    if report:
        write_page(report, task.report([item.row for item in items], guesses, metrics))
    return metrics


def _predict(task: AnyTask, folder: RunFolder, input: Path) -> Predicted:
    rows = [row for _, row in task.reader(gold=True).stream(task.records(input))]
    if not rows:
        raise GenError(f"{input} has no rows to score.")

    from gen.runs import load_predictor

    predictor = load_predictor(folder, task)
    items = predictor.items_to_evaluate(rows)
    return Predicted(items, predictor.predictions(items, "Evaluating"))
