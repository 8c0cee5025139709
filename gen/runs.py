"""A trained model with all that it needs to predict."""

import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from transformers import PreTrainedModel, TokenizersBackend

from gen import ranks
from gen.console import log
from gen.errors import GenError
from gen.hardware import pick_device
from gen.models import load_model, load_tokenizer
from gen.prediction import Predictor
from gen.reading.objects import Rows
from gen.reading.reader import Reader
from gen.retrieving.stored import load_corpus
from gen.run_folder import RunFolder
from gen.tasks import AnyTask, task_for
from gen.tasks.base import Metrics


class Run:
    """Made by `gen.train` and `gen.load`. Rows may use the task's field names or those of the training file."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    @property
    def model(self) -> PreTrainedModel:
        return self._predictor.model

    @property
    def tokenizer(self) -> TokenizersBackend:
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
        return self._predictor.evaluate(self._predictor.items_to_evaluate(parsed))

    def _parse(self, rows: Rows, *, gold: bool) -> list[Any]:
        parsed = Reader(self._predictor.task).objects(rows, gold=gold)
        if unreadable := self._predictor.check_readable(parsed):
            log.warning(f"Unreadable to this model: rows{reprlib.repr(unreadable)}.")
        return parsed


def load(folder: str | Path, overrides: Iterable[str] = ()) -> Run:
    """Open a finished run. Overrides are as on the command line, such as `["decoding.num_beams=1"]`."""
    run = RunFolder(folder)
    return Run(load_predictor(run, task_for(run.read_config(overrides))))


def load_predictor(run: RunFolder, task: AnyTask) -> Predictor:
    corpus = load_corpus(run.index, task.config) if task.retrieves() and ranks.is_leader() else None
    device = pick_device(task.config.device)
    tokenizer = load_tokenizer(run.path, task.config)
    model = load_model(run.path, tokenizer, task.config, device=device)
    return Predictor(task, model, tokenizer, corpus, run.weights_digest)
