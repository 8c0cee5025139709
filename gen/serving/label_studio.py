"""Label Studio's ML backend protocol: reads its tasks as rows, and writes predictions for its labeling config."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from gen.config.field_templates import columns_of
from gen.io.annotations.label_studio import choice_results, span_results
from gen.io.annotations.spans import Annotation
from gen.io.records import Record
from gen.serving.labeling_xml import Control, LabelingXml, config_error
from gen.serving.schema import form_fields
from gen.tasks.base import Annotates, AnyTask, ChoosesLabels
from gen.types import Outcome

Data = Mapping[str, Any]


class _StudioTask(BaseModel):
    data: dict[str, Any]


class StudioRequest(BaseModel):
    """The fields that are read from Label Studio's request for predictions."""

    tasks: list[_StudioTask]
    label_config: str


class LabelingConfig:
    """Finds the first control in a project's XML that can show the task's predictions, and converts to its format."""

    def __init__(self, task: AnyTask, xml: str) -> None:
        self._task = task
        self._xml = LabelingXml(xml)
        tag = _control_tag(task)
        controls = self._xml.controls(tag)
        if not controls:
            raise config_error(f"has no <{tag}> for a prediction of {task.config.task}. Add one.")
        self._control = controls[0]
        self._has_spans = tag == "Labels"
        self._control.check_text(needs_offsets=self._has_spans)

    def records(self, request: StudioRequest) -> list[Record]:
        """Return a record for each of Label Studio's tasks."""
        return [Record(f"tasks[{index}].data", self._with_text(task.data)) for index, task in enumerate(request.tasks)]

    def prediction(self, data: Data, row: Any, outcome: Outcome[Any]) -> dict[str, Any]:
        """Return the outcome of a row as one of Label Studio's predictions. A blank row has an empty result."""
        if "blank" in outcome.warnings:
            return {"result": []}
        results = self._results(data, row, outcome.prediction)
        scores = [result["score"] for result in results if result.get("score") is not None]
        score = fmean(scores) if scores else outcome.confidence
        return {"result": results} if score is None else {"result": results, "score": score}

    def _with_text(self, data: Data) -> Data:
        """Return the data with the text that the control is attached to as the task's last input.

        Offsets must refer to that text, so for spans it replaces a field that already has the input's name.
        """
        text = self._control.text(data)
        inputs = self._task.row_type.input_fields
        is_complete = data.keys() >= set(form_fields(self._task)) or data.keys() >= set(inputs)
        if text is None or (is_complete and not self._has_spans):
            return data
        settings = self._task.config.data
        columns = columns_of(settings.templates.get(inputs[-1], ""))
        if is_complete and any(data.get(column) == text for column in columns):
            return data  # the template is filled as in training, and has the text as a part
        others = {name: value for name, value in data.items() if name not in columns}
        return others | {inputs[-1]: text, settings.fields.get(inputs[-1]) or inputs[-1]: text}

    def _results(self, data: Data, row: Any, prediction: Any) -> Sequence[Data]:
        control = self._control
        if isinstance(self._task, Annotates):
            return _span_results(control, data, self._task.annotation(row, prediction))
        if self._task.prediction_type is str:
            return [control.names | {"type": "textarea", "value": {"text": [prediction]}}]
        labels = [(str(prediction), getattr(prediction, "score", None))]
        if isinstance(self._task, ChoosesLabels):
            labels = self._task.chosen_labels(prediction)
        known = [(name, score) for label, score in labels if (name := control.project_label(label))]
        return choice_results(known, control.names)


def _control_tag(task: AnyTask) -> str:
    """Return the tag of the control that can show the task's predictions."""
    if isinstance(task, Annotates):
        return "Labels"
    return "TextArea" if task.prediction_type is str else "Choices"


def _span_results(control: Control, data: Data, annotation: Annotation) -> list[dict[str, Any]]:
    """Return the spans under the project's labels, with offsets into the text that Label Studio shows.

    With `data.templates`, that text is only a part of what the model read. Spans outside it cannot be shown.
    """
    shown = control.text(data)
    if not (isinstance(shown, str) and shown in annotation.text):
        shown = annotation.text
    start = annotation.text.index(shown)
    answer_label = control.first_label if annotation.question is not None else None
    spans = [
        span | {"start": span["start"] - start, "end": span["end"] - start, "label": label}
        for span in annotation.entities
        if start <= span["start"] and span["end"] <= start + len(shown)
        if (label := answer_label or control.project_label(span["label"]))
    ]
    return span_results(annotation._replace(text=shown, entities=spans), control.names)
