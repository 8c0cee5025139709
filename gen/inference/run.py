"""A trained model with all that it needs to predict."""

import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from gen.corpus.stored import load_corpus
from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.inference.evaluation import summarise
from gen.inference.fitted import fitted_task
from gen.inference.predictor import Predictor
from gen.inference.run_folder import RunFolder
from gen.io.objects import Rows
from gen.models import processes
from gen.models.devices import pick_device
from gen.models.loading import load_model, load_tokenizer
from gen.tasks.base import AnyTask, Retrieves
from gen.types import Metrics
from gen.utils.console import log


class Run:
    """A trained model, from `gen.train` or `gen.load`. Rows may have the task's field names or the file's."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    @property
    def model(self) -> PreTrainedModel:
        return self._predictor.model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self._predictor.tokenizer

    def predict(self, rows: Rows) -> list[Any]:
        """One prediction per row, in order, as `gen generate` writes it."""
        predictions = self._predictor.predict(self._predictor.items(self._parse(rows, gold=False))).predictions
        return list(map(to_jsonable_python, predictions))

    def evaluate(self, rows: Rows) -> Metrics:
        """What `gen evaluate` prints, for rows that have their gold fields."""
        parsed = self._parse(rows, gold=True)
        if not parsed:
            raise GenError("there are no rows to score.")
        return summarise(self._predictor.task, self._predictor.predict(self._predictor.items_to_evaluate(parsed)))

    def _parse(self, rows: Rows, *, gold: bool) -> list[Any]:
        parsed = RowReader(self._predictor.task).objects(rows, gold=gold)
        if unreadable := self._predictor.check_readable(parsed):
            log.warning(f"Unreadable to this model: rows{reprlib.repr(unreadable)}.")
        return parsed


def load(folder: str | Path, overrides: Iterable[str] = ()) -> Run:
    """Open a finished run. Overrides are as on the command line, such as `["decoding.num_beams=1"]`."""
    run = RunFolder(folder)
    return Run(load_predictor(run, fitted_task(run, run.read_config(overrides))))


def load_predictor(run: RunFolder, task: AnyTask) -> Predictor:
    corpus = load_corpus(run.index, task.config) if isinstance(task, Retrieves) and processes.is_main() else None
    device = pick_device(task.config.device)
    tokenizer = load_tokenizer(run.path, task.config)
    model = load_model(run.path, tokenizer, task.config, device=device)
    return Predictor(task, model, tokenizer, corpus, run.weights_digest)
