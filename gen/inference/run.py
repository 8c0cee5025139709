"""A trained model with all that it needs to predict."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, overload

from typing_extensions import TypeVar

from gen.config.sources import listed_overrides
from gen.datasets.reader import RowReader
from gen.errors import GenError
from gen.inference.chosen_runs import ChosenRuns
from gen.inference.evaluation import summarise
from gen.inference.predictions import Asked, Entities, EntityLists, Explained, described
from gen.inference.predictor import Predictor
from gen.io.objects import Rows, is_series
from gen.types import Metrics
from gen.utils.console import log

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

PredictionT = TypeVar("PredictionT", default=Any)
OneRow = str | Mapping[str, Any]
_MOST_ALTERNATIVES = 100


class Run(Generic[PredictionT]):
    """A trained model, which `gen.train` and `gen.load` return. Threads may share one.

    Rows may have the task's field names, or those of the training files.

    Example:
        `gen.load("runs/headlines").predict("Coffee prices rose in London.")`
    """

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._reader = RowReader(predictor.task)
        self._varied = lru_cache(4)(lambda alternatives: predictor.varied(alternatives, {}))

    @property
    def model(self) -> PreTrainedModel:
        """The transformers model. An export has none."""
        return self._predictor.model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        """The model's tokenizer."""
        return self._predictor.tokenizer

    @overload
    def predict(self, rows: OneRow) -> PredictionT: ...
    @overload
    def predict(self, rows: Rows) -> list[PredictionT]: ...
    @overload
    def predict(
        self, rows: OneRow, *, scores: bool = ..., alternatives: int = ..., explain: bool = ...
    ) -> Explained: ...
    @overload
    def predict(
        self, rows: Rows, *, scores: bool = ..., alternatives: int = ..., explain: bool = ...
    ) -> list[Explained]: ...
    def predict(self, rows: Rows, *, scores: bool = False, alternatives: int = 0, explain: bool = False) -> Any:
        """Predict one row, or many.

        Args:
            rows: a list of dicts, a DataFrame or a Dataset; or one dict, or one row of a DataFrame. If the task has
                one input field, a string can take the place of a dict.
            scores: also give each prediction's `score`.
            alternatives: also give up to this many `alternatives`.
            explain: also give the `neighbours` and the `model_input`.

        Returns:
            A prediction for each row, in order, as `gen generate` writes it. One row gives one prediction, not a
            list. With any of the three options, each result is an `Explained` dict, which also has `warnings`,
            for `seq2seq` the `confidence`, and with `review.precision` both `confidence` and `needs_review`.

        Example:
            `run.predict({"text": "pay my bill"})` gives `{"label": "billing", "score": 0.97}`.
        """
        if not 0 <= alternatives <= _MOST_ALTERNATIVES:
            raise GenError(f"alternatives is {alternatives}. Ask for up to {_MOST_ALTERNATIVES}.")
        asked, predictor = Asked(scores, int(alternatives), explain), self._varied(int(alternatives))
        items = predictor.items(self._parse(rows, gold=False))
        with predictor.job() as job:
            outcomes = predictor.outcomes(items, job)
        found: list[Any] = [described(predictor.task, *each, asked) for each in zip(items, outcomes, strict=True)]
        found = found if any(asked) else [each["prediction"] for each in found]
        if self._is_one_row(rows):
            return found[0]
        return EntityLists(found) if found and isinstance(found[0], Entities) else found

    def evaluate(self, rows: Rows) -> Metrics:
        """Predict rows that have their gold fields, and score the predictions.

        Args:
            rows: a list of dicts, a DataFrame or a Dataset.

        Returns:
            The metrics and baselines that `gen evaluate` prints.

        Example:
            `run.evaluate([{"text": "pay my bill", "label": "billing"}])["accuracy"]` gives `100.0`.
        """
        parsed = self._parse(rows, gold=True)
        if not parsed:
            raise GenError("there are no rows to score.")
        items = self._predictor.items_to_evaluate(parsed)
        return summarise(self._predictor.task, self._predictor.predict(items, diagnoses=True))

    def _parse(self, rows: Rows, *, gold: bool) -> list[Any]:
        if self._is_one_row(rows):
            rows = _as_table(rows)
        parsed = self._reader.objects(rows, gold=gold)
        if unreadable := self._predictor.check_readable(parsed):
            log.warning(f"The tokenizer cannot read much of the text of rows{reprlib.repr(unreadable)}.")
        return parsed

    def _is_one_row(self, rows: Rows) -> bool:
        return self._reader.is_one_row(rows) if is_series(rows) else _is_dict_or_text(rows)


def _as_table(row: Any) -> Rows:
    """Return a single row as a table of one row."""
    return row.to_frame().T if is_series(row) else [row]


def _is_dict_or_text(rows: Rows) -> bool:
    """Return whether the argument is a single row. A dict of columns would look like one, so it is refused."""
    if not isinstance(rows, Mapping):
        return isinstance(rows, str)
    if rows and all(isinstance(value, Collection) and not isinstance(value, str | Mapping) for value in rows.values()):
        raise GenError(
            "rows is a dict whose values are all lists, so it may hold columns or splits. Give a list of rows, a "
            "DataFrame, or one split of a Dataset. Put a single such row in a list."
        )
    return True


def load(
    folder: str | Path | Sequence[str | Path], overrides: Iterable[str] = (), *, weights: Sequence[float] = ()
) -> Run:
    """Open a finished run.

    Args:
        folder: the output folder of `gen train` or `gen export`, or `hf://team/name`. A list is an ensemble.
        overrides: changes to the settings for prediction, written as on the command line.
        weights: one weight for each run of an ensemble.

    Returns:
        The run, ready to predict.

    Example:
        `run = gen.load("runs/headlines", ["decoding.num_beams=1"])`
    """
    paths = [Path(folder)] if isinstance(folder, str | PathLike) else list(map(Path, folder))
    if not paths:
        raise GenError("there is no run to load. Give the output folder of `gen train`.")
    return Run(ChosenRuns(paths, weights, listed_overrides(overrides)).load())
