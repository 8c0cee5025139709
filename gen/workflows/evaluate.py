"""`gen evaluate`"""

from pathlib import Path

from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.inference.evaluation import groups_of, read_predictions, summarise
from gen.io.files import Files
from gen.io.output import write_text
from gen.io.records import Flags
from gen.tasks.base import AnyTask, Fits, Reports
from gen.types import Metrics


def evaluate(
    given: ChosenRuns | AnyTask, file: Path, by: str | None, report: Path | None, flags: Flags, *, is_predicted: bool
) -> Metrics:
    """Score the predictions that the file holds, or else those that the runs make for its rows."""
    runs, task = (given, given.task) if isinstance(given, ChosenRuns) else (None, given)
    if report and not isinstance(task, Reports):
        raise GenError(f"the task {task.config.task} has no report. Leave out --report.")
    with Files(flags, runs.inputs if runs else None) as files:
        with files.together():
            files.report(report)
            bad_rows = files.side_file(Path(file.name))
        reader, also = RowReader(task, bad_rows), [by] if by else []
        if is_predicted:
            records, predicted = read_predictions(reader, file, also)
        else:
            read = list(reader.input(file, gold=True, also=also))
            records, rows = [record for record, _ in read], [row for _, row in read]
        if not records:
            raise GenError(f"{file} has no rows to score.")
        groups = groups_of(records, by) if by else {}
        bad_rows.publish()

        if runs and not is_predicted:
            predictor = runs.load()
            predictor.check_readable(rows)
            predicted = predictor.predict(predictor.items_to_evaluate(rows), "Evaluating", diagnoses=True)
        if not runs and isinstance(task, Fits):
            task.fitted = task.fit(predicted.items)
        metrics = summarise(task, predicted, groups)
        if report and isinstance(task, Reports):
            write_text(report, task.report(predicted.rows, predicted.predictions, metrics))
    return metrics
