"""Compares an export with its run, and keeps the one in int8 only if its score holds."""

import shutil
from collections.abc import Sequence
from math import isclose
from pathlib import Path
from random import Random
from typing import Any

from pydantic_core import to_jsonable_python

from gen.corpus.stored import load_corpus
from gen.errors import GenError
from gen.inference.export_folder import ExportFolder
from gen.inference.predictor import Predictor, load_backbone, load_torch_backbone
from gen.inference.stored_task import stored_task
from gen.models.backbone import Precision
from gen.tasks.base import Retrieves
from gen.training.scoring import FEWEST_TRIAL_ROWS, MOST_INT8_LOSS
from gen.types import Item
from gen.utils.console import Counts, captured, counted, log
from gen.workflows.export.source import SourceRun
from gen.workflows.export.writing import refusal, write_export

_MOST_SCORED_ROWS = 2000
_MOST_DECODED_ROWS = 300  # for a model with a decoder, which is slower
_COMPARED_ROWS = 100  # with torch
_MOST_DIFFERING = 0.02  # the fraction of those in which rounding may tip a close decision
_SCORE_TOLERANCE = 0.01
_STAND_IN = "The 2 new trains left Tokyo on Monday."  # for a run whose rows are gone


def exported(source: SourceRun, rows: Sequence[Any], target: Path, name: str) -> dict[str, Any]:
    """Write the export of one run into `target`, and return what the comparison showed.

    Args:
        source: The run.
        rows: Labelled rows to compare on. There may be none.
        target: An empty folder, or a new one.
        name: The name of the export.
    """
    trial = _Trial(source, rows, target, name)
    in_fp32 = trial.write("fp32")
    scores = {"fp32": trial.predict(in_fp32)}
    same = trial.count_same(scores["fp32"])
    precision: Precision = "fp32"
    if trial.may_use_int8():
        scores["int8"] = trial.predict(trial.write("int8"))
        precision = "int8" if trial.int8_holds(scores["fp32"], scores["int8"]) else "fp32"
    for file in list((target / precision).iterdir()):
        file.rename(target / file.name)
    for tried in scores:
        shutil.rmtree(target / tried)
    size = sum(file.stat().st_size for file in ExportFolder(target).files() if file.exists())
    result: dict[str, Any] = {"precision": precision, "megabytes": round(size / 1e6, 1), "same_as_run": same}
    if trial.has_gold:
        by_precision = {tried: trial.scores(by_engine) for tried, by_engine in scores.items()}
        result |= {"rows": len(trial.items), source.task.metric().main: by_precision}
    return result


class _Trial:
    """Writes a run's export in each precision, and predicts the same rows with all of them."""

    def __init__(self, source: SourceRun, rows: Sequence[Any], target: Path, name: str) -> None:
        target.mkdir(exist_ok=True)
        self._source = source
        self._target = target
        self._exported_task = source.task.replaced(config=source.exported_config(name))
        exact = {"device": "cpu", "decoding.engine": "transformers", "decoding.precision": "fp32"}
        task = source.task.replaced(config=source.task.config.updated(exact))
        retrieves = isinstance(task, Retrieves) and task.config.retrieval.k
        self._corpus = load_corpus(source.folder.index, task.config) if retrieves else None
        self._backbone = load_torch_backbone(source.folder, task.config)
        self._run = Predictor(task, self._backbone, self._corpus)
        self.has_gold = bool(rows)
        most = _MOST_SCORED_ROWS if self._backbone.traits.head else _MOST_DECODED_ROWS
        sample = [rows[index] for index in Random(0).sample(range(len(rows)), min(len(rows), most))]
        stand_in = dict.fromkeys(task.row_type.input_fields, _STAND_IN)
        with captured():  # held-out rows are among those that are retrieved from, which is no news
            self.items = self._run.items_to_evaluate(sample) or [Item(task.row_type.model_validate(stand_in))]

    def write(self, precision: Precision) -> ExportFolder:
        log.info(f"Converting the model, in {precision}.")
        return write_export(self._target / precision, self._exported_task, self._backbone, self._corpus, precision)

    def predict(self, folder: ExportFolder) -> dict[str, list[Any]]:
        """Return the predictions of each of an export's engines, which is opened as a user would open it."""
        by_engine = {}
        for engine in folder.export.engines:
            task = stored_task(folder, folder.read_config([f"decoding.engine={engine}"]))
            try:
                by_engine[engine] = _predictions(Predictor(task, load_backbone(folder, task.config), None), self.items)
            except GenError as error:
                raise refusal(self._backbone, str(error)) from error
        return by_engine

    def count_same(self, by_engine: dict[str, list[Any]]) -> dict[str, int]:
        """Count the predictions that every engine shares with transformers. Refuse an export with too few."""
        expected = to_jsonable_python(_predictions(self._run, self.items[:_COMPARED_ROWS]))
        by_row = zip(expected, *map(to_jsonable_python, by_engine.values()), strict=False)
        same = sum(all(_is_same(wanted, found) for found in others) for wanted, *others in by_row)
        if len(expected) - same > round(_MOST_DIFFERING * len(expected)):
            raise refusal(self._backbone, f"the export would predict only {same} of {len(expected)} rows as it does")
        return {"rows": len(expected), "same": same}

    def may_use_int8(self) -> bool:
        """Return whether int8 is asked for, can be tested, or has been tested by the training."""
        if self._source.forbids_int8():
            return False
        if self._is_int8_forced or self._can_judge or self._source.task.measurements.allow_int8:
            return True
        rows = counted(len(self.items) if self.has_gold else 0, "labelled row[|s]")
        log.warning(
            f"The export is in fp32, because int8 cannot be judged on {rows}. "
            f"For a smaller and faster one, give --input with at least {FEWEST_TRIAL_ROWS}."
        )
        return False

    def int8_holds(self, in_fp32: dict[str, list[Any]], in_int8: dict[str, list[Any]]) -> bool:
        if not self.has_gold:
            return True
        before = min(self.scores(in_fp32).values())
        after = min(self.scores(in_int8).values())
        holds = round(before - after, 2) <= MOST_INT8_LOSS
        name = self._source.task.metric().main
        result = f"On {counted(len(self.items), 'row[|s]')}, {name} is {before:.2f}, and {after:.2f} in int8"
        if not holds and (self._is_int8_forced or not self._can_judge):
            log.warning(f"{result}. The export is in int8, as the run is. For fp32, add decoding.precision=fp32.")
            return True
        log.info(f"{result}, so the export is in {'int8' if holds else 'fp32'}.")
        return holds

    def scores(self, by_engine: dict[str, list[Any]]) -> dict[str, float]:
        """Return the main score of each engine's predictions."""
        metric = self._source.task.metric()
        rows = [item.row for item in self.items]
        return {engine: round(metric.evaluate(rows, found)[metric.main], 2) for engine, found in by_engine.items()}

    @property
    def _can_judge(self) -> bool:
        return self.has_gold and len(self.items) >= FEWEST_TRIAL_ROWS

    @property
    def _is_int8_forced(self) -> bool:
        decoding = self._source.task.config.decoding
        return bool(decoding.precision == "int8" or decoding.allow_int8)


def _predictions(predictor: Predictor, items: Sequence[Item[Any]]) -> list[Any]:
    with predictor.job("Comparing", len(items), counts=Counts()) as job:
        return [outcome.prediction for outcome in predictor.outcomes(items, job)]


def _is_same(first: Any, second: Any) -> bool:
    """Compare two JSON values, whose scores may differ by rounding.

    >>> _is_same([{"score": 0.5}], [{"score": 0.501}]), _is_same({"label": "a"}, {"label": "b"})
    (True, False)
    """
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_is_same(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_is_same, first, second))
    if isinstance(first, float) and isinstance(second, float):
        return isclose(first, second, abs_tol=_SCORE_TOLERANCE)
    return bool(first == second)
