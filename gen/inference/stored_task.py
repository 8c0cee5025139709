"""Stores and loads what a run knows apart from its weights: `fitted.json`, `tuned.json` and `review.json`."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gen.config.schema import Config
from gen.errors import GenError
from gen.inference import migrations
from gen.inference.run_folder import RunFolder
from gen.io.output import write_text
from gen.metrics import review
from gen.metrics.measurements import Measurements
from gen.metrics.review import DevResults
from gen.tasks.base import AnyTask
from gen.tasks.registry import task_for
from gen.utils.console import log
from retrieval.versions import check_version

FORMAT_VERSION = 1  # of fitted.json. tuned.json has the version of its run


def stored_task(folder: RunFolder, config: Config) -> AnyTask:
    """Return the task of a trained run, with what was fitted and measured for it."""
    task = task_for(config)
    return task.replaced(
        fitted=_fitted(task, folder),
        stored_measurements=_measurements(task, folder.tuned),
        dev_results=_dev_results(folder.review),
    )


def save_dev_results(results: DevResults, folder: RunFolder) -> None:
    """Write `review.json`, so that `review.precision` can be set or changed after training."""
    write_text(folder.review, results.model_dump_json() + "\n")


def _dev_results(path: Path) -> DevResults:
    if not path.exists():
        return DevResults()
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored["format_version"], review.FORMAT_VERSION)
        return DevResults.model_validate(stored)
    except (OSError, ValueError, KeyError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise GenError(f"cannot open {path} ({reason}). Copy the whole run again, or train a new one.") from error


def save_fitted(fitted: BaseModel | None, folder: RunFolder) -> None:
    """Write `fitted.json`, if the task has fitted anything."""
    if fitted is not None:
        stored = {"format_version": FORMAT_VERSION, **fitted.model_dump(mode="json")}
        write_text(folder.fitted, json.dumps(stored) + "\n")


def save_measurements(task: AnyTask, folder: RunFolder) -> None:
    """Write and log the values that were measured on dev. Those that the config sets are not among them."""
    values = task.stored_measurements.by_key(task.measurement_keys)
    measured = {key: value for key, value in values.items() if task.config.value(key) is None}
    if measured:
        shown = (f"{key}={_shown(value)}" for key, value in measured.items())
        log.info(f"Tuned on dev: {', '.join(shown)}")
        write_text(folder.tuned, json.dumps(measured, indent=2) + "\n")


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, dict):
        return f"({len(value)} values)"
    return json.dumps(value) if isinstance(value, bool) else format(value, ".3g")


def _measurements(task: AnyTask, path: Path) -> Measurements:
    if not path.exists():
        return Measurements()
    try:
        return Measurements.from_keys(json.loads(path.read_bytes()), task.measurement_keys)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise GenError(f"{path} is damaged. Copy the run again, or train a new one.") from error


def _fitted(task: AnyTask, folder: RunFolder) -> BaseModel | None:
    path = folder.fitted
    if not task.fitted_type:
        return None
    if not (path.exists() or folder.manifest().stores_fitted):
        return migrations.refitted(task, folder.index)
    try:
        stored = json.loads(path.read_bytes())
        check_version(path, stored.pop("format_version"), FORMAT_VERSION)
        return task.fitted_type.model_validate(stored)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = str(error).partition("\n")[0]
        raise GenError(f"cannot open {path} ({reason}). Copy the whole run again, or train a new one.") from error
