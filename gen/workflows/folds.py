"""`gen train --folds`: cross-validation, whose runs form an ensemble."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from gen.config.schema import Config
from gen.datasets.hold_out import grouped_folds
from gen.datasets.reader import RowReader
from gen.datasets.splits import SplitRows, read_rows
from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.inference.evaluation import stored_predictions, summarise
from gen.inference.folds_folder import FoldsFolder
from gen.inference.label_checks import CONFIDENT, denial_confidences
from gen.inference.output_rows import CONFIDENCE_FIELD, WARNINGS_FIELD
from gen.inference.run_folder import RunFolder
from gen.io.encoders import Rows, json_lines, with_added
from gen.io.files import Files, alone
from gen.io.output import write_rows, write_text
from gen.io.records import Flags, Record
from gen.models import processes
from gen.tasks.base import AnyTask, Task
from gen.tasks.registry import task_for
from gen.training.job import Budget, TrainingJob, resolve_here
from gen.types import Metrics
from gen.utils.console import counted, log
from gen.workflows.job_config import JobConfig


class _OutOfFold(NamedTuple):
    """Holds a row's prediction by the run that has not seen it."""

    prediction: Any
    warnings: list[str] | None  # None if the fold's `predictions.jsonl` has no such field
    confidence: float | None


def train_folds(job: JobConfig, config: Config, folds: int, flags: Flags) -> Metrics:
    """Train a run for each fold, all with the same resolved config, and return their scores."""
    if folds < 2:
        raise GenError("folds must be 2 or more.")
    if processes.launched() > 1:
        raise GenError("--folds runs in one process. Start it without torchrun.")
    folder = FoldsFolder(config.output)
    budget = Budget.from_now(1 / folds)
    with Files(flags) as files:
        bad_rows = files.side_file(config.output)
        reader = job.reader(config, bad_rows)
        records, rows = _read(reader)
        members = grouped_folds(rows.train, folds)
        bad_rows.publish()
        with files.together():
            for output in (folder.predictions, folder.doubts, folder.metrics):
                files.not_read(output, "the output")
        resolved = resolve_here(config, rows, budget.fraction)
        task = task_for(resolved.config)
        from gen.training.pipeline import train_run

        with alone(folder.path, folder.lock):
            folder.start(folds)
            predictions = dict[int, _OutOfFold]()
            for number, (run, fold) in enumerate(zip(folder.runs(), members, strict=True), start=1):
                log.info(f"Fold {number} of {folds}.")
                budget = budget._replace(later_rows=len(rows.test))
                training = TrainingJob.of(resolved.for_run(output=run), reader, rows.for_fold(set(fold)), budget)
                train_run(training, keep_predictions=True)
                predictions.update(zip(fold, _read_fold(task, run), strict=True))
                budget = Budget.from_now(budget.fraction)
            _write_rows(task, folder, records, rows.train, [predictions[row] for row in range(len(records))])
            metrics = _spread(task, [RunFolder(run).read_metrics()["test"] for run in folder.runs()])
            if rows.test:
                ensemble = ChosenRuns([folder.path], [], [f"trust_remote_code={config.trust_remote_code}"]).load()
                items = ensemble.items_to_evaluate(rows.test)
                metrics["test"] = summarise(ensemble.task, ensemble.predict(items, "Scoring test"))
            write_text(folder.metrics, json.dumps(metrics, ensure_ascii=False, indent=2) + "\n")
    return metrics


def _read(reader: RowReader[Any]) -> tuple[list[Record], SplitRows]:
    """Read every file that the config names. The training rows' records are kept, to be written out again."""
    records = list[Record]()
    rows = read_rows(reader, records.append)
    for _ in reader.split("corpus"):  # so that its bad rows are reported now
        pass
    return records, rows


def _read_fold(task: AnyTask, run: Path) -> list[_OutOfFold]:
    """Read the predictions that a run made for the rows of its fold."""
    records, predicted = stored_predictions(task, RunFolder(run).predictions)
    warnings = (record.fields.get(WARNINGS_FIELD) for record in records)
    confidences: Sequence[float | None] = predicted.confidences or [None for _ in records]
    return list(map(_OutOfFold, predicted.predictions, warnings, confidences))


def _spread(task: AnyTask, by_fold: Sequence[Metrics]) -> Metrics:
    names = task.metric_type.names
    scores = {name: [fold[name] for fold in by_fold] for name in names}
    return {
        "mean": {name: round(fmean(values), 2) for name, values in scores.items()},
        "std": {name: round(stdev(values), 2) for name, values in scores.items()},
        "folds": [{name: fold[name] for name in (*names, "rows")} for fold in by_fold],
    }


def _write_rows(
    task: AnyTask, folder: FoldsFolder, records: Sequence[Record], rows: Sequence[Any], results: Sequence[_OutOfFold]
) -> None:
    """Write every row with its out-of-fold prediction, and the rows whose labels should be checked."""

    def written(index: int, **more: Any) -> dict[str, Any]:
        added = {"prediction": to_jsonable_python(results[index].prediction)}
        if results[index].warnings is not None:
            added[WARNINGS_FIELD] = results[index].warnings
        if results[index].confidence is not None:
            added[CONFIDENCE_FIELD] = results[index].confidence
        return with_added(records[index].fields, added | more)

    _write_unless_there(folder.predictions, list(map(written, range(len(records)))))
    if not task.implements(Task.claims):
        return
    confidences = denial_confidences(task, rows, [result.prediction for result in results])
    doubted = [index for index, confidence in enumerate(confidences) if confidence >= CONFIDENT]
    doubted.sort(key=lambda index: -confidences[index])
    listed = [written(index, confidence=confidences[index], place=records[index].place) for index in doubted]
    if _write_unless_there(folder.doubts, listed):
        labels = counted(len(listed), "label[ is|s are]")
        log.info(f"{labels} contradicted with confidence, and listed in {folder.doubts}.")


def _write_unless_there(path: Path, rows: Rows) -> bool:
    """Write the rows, but keep a file that holds anything else: the user may have edited it. Return if it has them."""
    if not path.exists():
        write_rows(path, [rows])
    elif path.read_bytes() != json_lines(rows):
        log.warning(f"{path} has been changed, so it is kept. To get a new one, delete it and run this command again.")
        return False
    return True
