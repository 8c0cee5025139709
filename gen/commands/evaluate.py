"""`gen evaluate`"""

from pathlib import Path

from gen.config.loading import load_config
from gen.errors import GenError
from gen.evaluation import score_file
from gen.records import read_records
from gen.run_folder import RunFolder
from gen.tasks import task_for
from gen.tasks.base import Metrics


def evaluate(
    run: Path | None,
    input: Path | None,
    predictions: Path | None,
    task: str | None,
    language: str | None,
    overrides: list[str],
) -> Metrics:
    if language:
        overrides = [f"language={language}", *overrides]
    if run and input and not (predictions or task):
        return _evaluate_run(RunFolder(run), input, overrides)
    if run and predictions and not (input or task):
        return score_file(task_for(RunFolder(run).read_config(overrides)), predictions)
    if task and predictions and not (input or run):
        # Scoring reads none of the three keys that only training needs.
        config = load_config({"task": task, "model": "", "output": "", "data": {"train": ""}}, overrides)
        return score_file(task_for(config), predictions)
    raise GenError("give --run DIR with --input FILE, or --predictions FILE with either --task NAME or --run DIR.")


def _evaluate_run(folder: RunFolder, input: Path, overrides: list[str]) -> Metrics:
    task = task_for(folder.read_config(overrides))
    rows = [row for _, row in task.reader(gold=True).stream(read_records(input))]
    if not rows:
        raise GenError(f"{input} has no rows to score.")

    from gen.runs import load_predictor

    predictor = load_predictor(folder, task)
    return predictor.evaluate(predictor.items_to_evaluate(rows), "Evaluating")
