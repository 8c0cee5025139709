"""Implements `gen evaluate`, which scores a run or a file of predictions."""

from pathlib import Path

from gen.config.choices import Resolved
from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.inference.evaluation import Predicted, groups_of, read_predictions, summarise
from gen.io.files import Files
from gen.io.output import write_text
from gen.io.records import Flags
from gen.recipe.context import DataContext
from gen.recipe.language import languages
from gen.recipe.stats import DatasetStats
from gen.tasks.base import AnyTask
from gen.types import Metrics
from gen.utils.console import log


def evaluate(
    given: ChosenRuns | AnyTask, file: Path, by: str | None, report: Path | None, flags: Flags, *, is_predicted: bool
) -> Metrics:
    """Score the predictions in the file if `is_predicted`. Otherwise, score those that the runs make for it."""
    runs = given if isinstance(given, ChosenRuns) else None
    task = given.task if isinstance(given, ChosenRuns) else given
    if report and not task.has_report:
        raise GenError(f"the task {task.config.task} has no report. Leave out --report.")
    with runs.files(flags) if runs else Files(flags) as files:
        with files.together():
            files.report(report)
            bad_rows = files.side_file(Path(file.name))
        reader = RowReader(task, bad_rows)
        also = [by] if by else []
        if is_predicted:
            records, predicted = read_predictions(reader, file, also)
        else:
            read = list(reader.input(file, gold=True, also=also))
            records = [record for record, _ in read]
            rows = [row for _, row in read]
        if not records:
            raise GenError(f"{file} has no rows to score.")
        groups = groups_of(records, by) if by else {}
        bad_rows.publish()

        if runs and not is_predicted:
            predictor = runs.load()
            predictor.check_readable(rows)
            predicted = predictor.predict(predictor.items_to_evaluate(rows), "Evaluating", diagnoses=True)
        if is_predicted and task.config.review.is_on and not predicted.needs_review:
            log.warning(f"{file} has no `needs_review`, so `accepted` is left out. Give --input with --run to get it.")
        if not runs:
            task = _fitted_to(task, predicted)
        metrics = summarise(task, predicted, groups)
        if report:
            write_text(
                report, task.detailed_report(predicted.items, predicted.predictions, predicted.confidences, metrics)
            )
    return metrics


def _fitted_to(task: AnyTask, predicted: Predicted) -> AnyTask:
    """Return a task for scoring a file with no run: it has the file's language, and is fitted to the file's rows."""
    data = DatasetStats(predicted.rows)
    resolved = Resolved(task.config).with_proposals(languages(DataContext(task.config, data)))
    if resolved.config.written_language != task.config.written_language:
        log.info(f"The rows are scored in the language {resolved.config.written_language}. --language changes that.")
    task = task.replaced(config=resolved.config)
    return task.replaced(fitted=task.fit(predicted.items))
