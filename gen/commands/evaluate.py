"""`gen evaluate`"""

from pathlib import Path

from gen.chosen_runs import ChosenRuns
from gen.config.loading import load_config
from gen.errors import GenError
from gen.evaluation import groups_of, read_predictions, score_group, summarise
from gen.reading.reader import Reader
from gen.tasks import task_for
from gen.tasks.base import Metrics
from gen.writing.files import Files
from gen.writing.output import write_text


def evaluate(
    paths: list[Path],
    weights: list[float],
    input: Path | None,
    predictions: Path | None,
    task_name: str | None,
    overrides: list[str],
    *,
    by: str | None,
    report: Path | None,
    overwrite: bool,
    skip: bool,
) -> Metrics:
    file = input or predictions
    if not file or (input and (predictions or task_name)) or bool(paths) == bool(task_name):
        raise GenError("give --run DIR with --input FILE, or --predictions FILE with either --task NAME or --run DIR.")
    runs = ChosenRuns(paths, weights, overrides) if paths else None
    # Scoring reads none of the three keys that only training needs.
    bare = {"task": task_name, "model": "", "output": "", "data": {"train": ""}}
    task = runs.task if runs else task_for(load_config(bare, overrides))
    if report and not task.has_report:
        raise GenError(f"the task {task.config.task} has no report. Leave out --report.")
    with Files([file, *(runs.files() if runs else [])], overwrite=overwrite) as files:
        files.report(report)
        bad_rows = files.side_file(Path(file.name), skip=skip)
        reader, also = Reader(task, bad_rows), [by] if by else []
        if input:
            read = list(reader.input(file, gold=True, also=also))
            records, rows = [record for record, _ in read], [row for _, row in read]
        else:
            records, predicted = read_predictions(reader, file, also)
        if not records:
            raise GenError(f"{file} has no rows to score.")
        groups = groups_of(records, by) if by else {}
        bad_rows.publish()

        if runs and input:
            predictor = runs.load()
            predictor.check_readable(rows)
            predicted = predictor.predict(predictor.items_to_evaluate(rows), "Evaluating")
        metrics = summarise(task, predicted)
        if by:
            metrics["by"] = {value: score_group(task, predicted, group) for value, group in groups.items()}
        if report:
            write_text(report, task.report(predicted.rows, predicted.predictions, metrics))
    return metrics
