"""What `gen generate` writes for a row: JSON, flat columns, a row for each entity, or a pre-annotation."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_origin

from pydantic_core import to_jsonable_python

from gen.datasets.fields import names_of
from gen.datasets.items import listed
from gen.errors import GenError, suggest
from gen.inference.masked_rows import masked_row
from gen.inference.predictions import alternatives_of
from gen.io.annotations.conll import CONLL, as_conll, write_conll
from gen.io.annotations.label_studio import as_label_studio, as_label_studio_choices, write_array
from gen.io.annotations.spans import SPAN_NAMES
from gen.io.annotations.tools import as_doccano
from gen.io.encoders import with_added
from gen.io.flat import ENTITY_FIELDS, flat, flat_names, flat_record, rounded
from gen.io.masking.text_files import as_text_to_mask, write_masked_lines
from gen.io.output import CONVERTERS, Converter, is_spreadsheet, is_table
from gen.io.parallel import has_parallel_ending, write_lines
from gen.io.plain_text import ENDINGS
from gen.io.records import DataFile, ending
from gen.tasks.base import Annotates, AnyTask, ChoosesLabels, FillsColumns, Masks, Ranks
from gen.types import Item, Outcome

CONFIDENCE_FIELD = "confidence"
REVIEW_FIELD = "needs_review"
UNREADABLE_FIELD = "unreadable"
WARNINGS_FIELD = "warnings"
MASKED = "masked"
_ANNOTATIONS: dict[str, Converter | None] = {"conll": write_conll, "doccano": None, "label-studio": write_array}


def prediction_fields(task: AnyTask) -> list[str]:
    """Return the fields of a prediction that is one object, and none for any other.

    A prediction that a table shows otherwise has `cell_fields`, and a method `as_cells` that gives their values.
    """
    kind = task.prediction_type
    return list(getattr(kind, "cell_fields", None) or getattr(kind, "model_fields", ()))


class OutputRows:
    """Makes the rows of one output, by its ending and its `--output-format`.

    Args:
        task: The task of the run.
        path: The output.
        format: The value of `--output-format`.
        explain: Whether `--explain` is given.
        is_begun: Whether the job continues rows that the output holds, which are then never plain lines.
        alternatives: The value of `--alternatives`.
        is_folder: Whether the output is a folder of masked text files.
    """

    def __init__(
        self,
        task: AnyTask,
        path: Path,
        format: str | None,
        explain: bool,
        *,
        is_begun: bool = False,
        alternatives: int = 0,
        is_folder: bool = False,
    ) -> None:
        self.format = format or ("conll" if ending(path) in CONLL.endings and isinstance(task, Annotates) else None)
        self._task = task
        self._explain = explain
        writes_text = task.prediction_type is str and not (format or is_begun)
        self.is_plain_lines = writes_text and has_parallel_ending(DataFile(path, config=task.config))
        if format == MASKED:
            self.is_plain_lines = is_folder or ending(path) in ENDINGS
        self.is_folder = is_folder
        self._flat = prediction_fields(task) if is_table(path) else []
        self._record = task.filled_columns() if is_table(path) and isinstance(task, FillsColumns) else []
        self._is_table = is_table(path)
        self._is_spreadsheet = is_spreadsheet(path)
        self._has_warnings = True
        self._confidence = [CONFIDENCE_FIELD] if task.has_confidence else []
        self._review = [REVIEW_FIELD] if task.config.review.is_on else []
        self.alternatives = alternatives
        self._alternative_count = alternatives or task.config.decoding.n_best or 0
        self._check(path)
        line_writer = write_masked_lines if format == MASKED else write_lines
        by_ending = line_writer if self.is_plain_lines else CONVERTERS.get(ending(path))
        self.converter = _ANNOTATIONS.get(self.format or "", by_ending)
        self._alternatives = ["alternatives"] if self._alternative_count else []
        self._details = [*self._alternatives, *(["neighbours", "model_input"] if explain else [])]

    @property
    def identity(self) -> list[str]:
        """The options that must be the same for a job to resume. Journals store a digest of them."""
        return ["prediction", *self._details, *map(str, filter(None, [self.format, self.alternatives]))]

    @property
    def columns(self) -> list[str]:
        """The columns that are added to those of the input."""
        fields = ENTITY_FIELDS if self.format == "entities" else self._flat or ["prediction"]
        names = flat_record("prediction", None, self._record) or flat_names("prediction", fields)
        return [
            *([] if self.format == MASKED else names),
            WARNINGS_FIELD,
            *self._confidence,
            *self._review,
            *self._details,
        ]

    def continue_table(self, columns: Sequence[str]) -> None:
        """Keep the columns of an output that an earlier release began: it may lack the newer ones."""
        if not columns:
            return
        self._has_warnings = WARNINGS_FIELD in columns
        self._confidence = [name for name in self._confidence if name in columns]
        if not set(self.columns) - {WARNINGS_FIELD} <= set(columns):
            self._flat = []

    def rows(self, number: int, fields: Mapping[str, Any], item: Item[Any], outcome: Outcome[Any]) -> Iterator[Any]:
        """Yield the output rows for one input row, whose `number` counts from 1."""
        if self.format in _ANNOTATIONS:
            yield self._annotated(fields, item.row, outcome)
            return
        prediction = to_jsonable_python(outcome.prediction)
        more: dict[str, Any] = {UNREADABLE_FIELD: True} if "unreadable" in outcome.warnings else {}
        details: dict[str, Any] = {}
        if self._explain:
            details = {"neighbours": listed(item.neighbours), "model_input": outcome.model_input}
        if self._alternatives and isinstance(self._task, Ranks):
            details = {"alternatives": alternatives_of(self._task, outcome, self._alternative_count)} | details
        details = dict.fromkeys(self._review, outcome.needs_review) | details
        details = dict.fromkeys(self._confidence, outcome.confidence) | details
        if self.format == MASKED and isinstance(self._task, Masks):
            annotation = self._task.annotation(item.row, outcome.prediction)
            if self.is_plain_lines:
                yield as_text_to_mask(annotation, fields, self._task.config.language)
                return
            fields = masked_row(self._task, fields, annotation, is_table=self._is_table)
            added: list[dict[str, Any]] = [{}]
        elif self.format == "entities":
            added = [flat("prediction", span | {"row": number}, ENTITY_FIELDS) for span in prediction or [{}]]
        elif self._record:
            added = [flat_record("prediction", prediction, self._record)]
        elif self._flat:
            cells = outcome.prediction.as_cells() if hasattr(outcome.prediction, "as_cells") else prediction
            added = [flat("prediction", cells, self._flat)]
        else:
            added = [{"prediction": prediction}]
        for columns in added:
            own = columns | self._warnings(outcome) | details | more
            yield with_added(fields, rounded(own) if self._is_spreadsheet else own)

    def _warnings(self, outcome: Outcome[Any]) -> dict[str, Any]:
        """Return the `warnings` field. In a table it is plain words, so that a spreadsheet can filter on it."""
        if not self._has_warnings:
            return {}
        warnings = outcome.listed_warnings()
        return {WARNINGS_FIELD: ", ".join(warnings) if self._is_table else warnings}

    def _annotated(self, fields: Mapping[str, Any], row: Any, outcome: Outcome[Any]) -> dict[str, Any]:
        task = self._task
        if isinstance(task, ChoosesLabels):
            texts = {field: getattr(row, field) for field in task.input_fields}
            data = self._other_fields(fields, row, outcome, row.text) | texts
            labels = task.chosen_labels(outcome.prediction)
            if self.format == "doccano":
                return data | {"label": [label for label, _ in labels]}
            return as_label_studio_choices(labels, data)
        assert isinstance(task, Annotates)
        annotation = task.annotation(row, outcome.prediction)
        if self.format == "conll":
            return {"conll": as_conll(annotation, task.config.language)}
        others = self._other_fields(fields, row, outcome, annotation.text)
        others |= {} if annotation.question is None else {"question": annotation.question}
        return (as_doccano if self.format == "doccano" else as_label_studio)(annotation, others)

    def _other_fields(self, fields: Mapping[str, Any], row: Any, outcome: Outcome[Any], text: str) -> dict[str, Any]:
        """Return the fields that a pre-annotation has beside its text and its prediction."""
        # The input's gold fields would be taken for the corrections when the file comes back.
        gold = [name for field in (*row.gold_fields, *row.optional_gold_fields) for name in names_of(type(row), field)]
        taken = {*gold, *SPAN_NAMES, "text", "offsets", *(self._task.config.data.fields.get(name) for name in gold)}
        others = {
            f"input_{name}" if name in taken else name: value
            for name, value in fields.items()
            if value != text or name not in ("text", *row.input_fields[-1:])
        }
        if outcome.warnings:
            others = with_added(others, {WARNINGS_FIELD: outcome.listed_warnings()})
        if self._review:
            others = with_added(others, {CONFIDENCE_FIELD: outcome.confidence, REVIEW_FIELD: outcome.needs_review})
        return others

    def _check(self, path: Path) -> None:
        known = [*_ANNOTATIONS, "entities", MASKED]
        task = self._task
        if self.alternatives and not isinstance(task, Ranks):
            raise GenError(f"the task {task.config.task} has no alternatives. Leave out --alternatives.")
        if self.is_plain_lines and (self._explain or self._alternative_count):
            raise GenError(
                f"--output {path} is written as plain text, with no room for --explain or alternatives. "
                "Leave those out, or use .jsonl."
            )
        if self._review and (self.is_plain_lines or self.format == "conll"):
            raise GenError(f"--output {path} has no room for needs_review. Use .jsonl, or add review=null.")
        if self.alternatives and self.format in _ANNOTATIONS:
            raise GenError(f"--output-format {self.format} has no room for alternatives. Leave out --alternatives.")
        if self.format is None:
            return
        if self.format not in known:
            raise GenError(f"--output-format: unknown format {self.format!r}; {suggest(self.format, known)}")
        if self.format == MASKED and self._explain:
            raise GenError("--explain would show what --output-format masked hides. Leave it out.")
        can_write = isinstance(task, Masks if self.format == MASKED else Annotates)
        can_write |= self.format in ("doccano", "label-studio") and isinstance(task, ChoosesLabels)
        if not can_write or (self.format == "entities" and get_origin(task.prediction_type) is not list):
            raise GenError(f"--output-format {self.format} is not for the task {task.config.task}. Leave it out.")
        if self.format in _ANNOTATIONS and (is_table(path) or self._explain):
            raise GenError(f"--output-format {self.format} is no table, and has no --explain. Use .json or .txt.")
