"""`gen train --folds`: cross-validation, whose runs are an ensemble."""

import json
from collections.abc import Sequence
from statistics import fmean, stdev
from time import monotonic
from typing import Any

from pydantic_core import to_jsonable_python

from gen.config.schema import Config
from gen.datasets.hold_out import grouped_folds
from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.inference.evaluation import read_predictions, summarise
from gen.inference.folds_folder import FoldsFolder
from gen.inference.run_folder import RunFolder
from gen.io.encoders import with_added
from gen.io.files import Files, alone
from gen.io.output import write_rows, write_text
from gen.io.records import Flags, Record
from gen.models import processes
from gen.tasks.base import AnyTask, Contradicts
from gen.tasks.loading import bare_task
from gen.tasks.registry import task_for
from gen.training.recipe.choices import Budget, PlannedSplits
from gen.types import Metrics
from gen.utils.console import counted, log
from gen.workflows.job_config import JobConfig

_CONFIDENT = 0.9


def train_folds(job: JobConfig, config: Config, folds: int, flags: Flags) -> Metrics:
    if folds < 2:
        raise GenError("folds must be 2 or more.")
    if processes.launched() > 1:
        raise GenError("--folds runs in one process. Start it without torchrun.")
    task, folder, started = task_for(config), FoldsFolder(config.output), monotonic()
    with Files(flags) as files:
        reader = job.reader(config, bad_rows := files.side_file(config.output))
        read = [each for file in config.data.train for each in reader.file(file)]
        test, _ = list(reader.split("test")), [*reader.split("dev"), *reader.split("corpus")]
        members = grouped_folds([row for _, row in read], folds)
        bad_rows.publish()
        with files.together():
            for output in (folder.predictions, folder.doubts, folder.metrics):
                files.not_read(output, "the output")

        from gen.training.pipeline import train_run

        with alone(folder.path, folder.lock):
            folder.start(folds)
            predictions = dict[int, Any]()
            for number, (run, fold) in enumerate(zip(folder.runs(), members, strict=True), start=1):
                log.info(f"Fold {number} of {folds}.")
                splits = PlannedSplits(job.reader(config.model_copy(update={"output": run}), bad_rows), set(fold))
                splits.budget = Budget(started, 1 / folds, len(test))
                train_run(splits, keep_predictions=True)
                _, predicted = read_predictions(RowReader(bare_task(config.task)), RunFolder(run).predictions)
                predictions.update(zip(fold, predicted.predictions, strict=True))
                started = monotonic()
            _write_rows(task, folder, read, [predictions[row] for row in range(len(read))])
            metrics = _spread(task, [RunFolder(run).read_metrics()["test"] for run in folder.runs()])
            if test:
                ensemble = ChosenRuns([folder.path], [], [f"trust_remote_code={config.trust_remote_code}"]).load()
                metrics["test"] = summarise(
                    ensemble.task, ensemble.predict(ensemble.items_to_evaluate(test), "Scoring test")
                )
            write_text(folder.metrics, json.dumps(metrics, ensure_ascii=False, indent=2) + "\n")
    return metrics


def _spread(task: AnyTask, by_fold: Sequence[Metrics]) -> Metrics:
    names = task.metric_type.names
    mean, std = ({name: round(of([each[name] for each in by_fold]), 2) for name in names} for of in (fmean, stdev))
    return {"mean": mean, "std": std, "folds": [{name: each[name] for name in (*names, "rows")} for each in by_fold]}


def _write_rows(
    task: AnyTask, folder: FoldsFolder, read: Sequence[tuple[Record, Any]], predictions: Sequence[Any]
) -> None:
    def written(row: int, **more: Any) -> dict[str, Any]:
        return with_added(read[row][0].fields, {"prediction": to_jsonable_python(predictions[row]), **more})

    write_rows(folder.predictions, [list(map(written, range(len(read))))])
    if isinstance(task, Contradicts):
        confidences = [
            0 if row.is_blank() else task.contradiction(row, prediction)
            for (_, row), prediction in zip(read, predictions, strict=True)
        ]
        rows = sorted(
            (row for row, each in enumerate(confidences) if each >= _CONFIDENT), key=lambda row: -confidences[row]
        )
        write_rows(
            folder.doubts, [[written(row, confidence=confidences[row], place=read[row][0].place) for row in rows]]
        )
        log.info(
            f"{counted(len(rows), 'label[ is|s are]')} contradicted with confidence, and listed in {folder.doubts}."
        )
