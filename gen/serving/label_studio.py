"""Label Studio's ML backend protocol: reads its tasks as rows, and writes predictions for its labeling config."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any
from xml.etree import ElementTree

from pydantic import BaseModel

from gen.errors import GenError
from gen.io.annotations.label_studio import span_results
from gen.io.records import Record
from gen.serving.schema import form_fields
from gen.tasks.base import Annotates, AnyTask
from gen.types import Outcome
from gen.utils.console import say_once
from templates.ner.verbalizer import spelled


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
        self._tag = _control_tag(task)
        root = _parse_xml(xml)
        control = next((element for element in root.iter(self._tag) if element.get("toName")), None)
        if control is None:
            raise GenError(f"the labeling config has no <{self._tag}> for a prediction of {task.config.task}. Add one.")
        self._names = {"from_name": control.get("name"), "to_name": control.attrib["toName"].split(",")[0]}
        text = next((element for element in root.iter() if element.get("name") == self._names["to_name"]), control)
        self._text_key = text.get("value", "").removeprefix("$")
        options = [element for element in control.iter() if element.get("value") and element is not control]
        self._first_label = next((option.get("alias") or option.get("value") for option in options), None)
        self._labels = {
            spelled(name.strip()): option.get("alias") or option.attrib["value"]
            for option in options
            for name in (option.attrib["value"], option.get("alias"), *option.get("predicted_values", "").split(","))
            if name
        }

    def records(self, request: StudioRequest) -> list[Record]:
        """Return a record for each of Label Studio's tasks."""
        return [Record(f"tasks[{index}].data", self._with_text(task.data)) for index, task in enumerate(request.tasks)]

    def prediction(self, row: Any, outcome: Outcome[Any], version: str) -> dict[str, Any]:
        """Return the outcome of a row as one of Label Studio's predictions. A blank row has an empty result."""
        results = [] if "blank" in outcome.warnings else self._results(row, outcome.prediction)
        prediction = {"result": results, "model_version": version}
        scores = [result["score"] for result in results if result.get("score") is not None]
        return prediction | {"score": fmean(scores)} if scores else prediction

    def _with_text(self, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the data with the text that the control is attached to as the task's last input.

        Offsets must refer to that text, so for spans it replaces a field that already has the input's name.
        """
        inputs = self._task.row_type.input_fields
        is_complete = data.keys() >= set(form_fields(self._task)) or data.keys() >= set(inputs)
        if self._text_key not in data or (is_complete and self._tag != "Labels"):
            return data
        name_in_files = self._task.config.data.fields.get(inputs[-1]) or inputs[-1]
        return {**data, inputs[-1]: data[self._text_key], name_in_files: data[self._text_key]}

    def _results(self, row: Any, prediction: Any) -> Sequence[Mapping[str, Any]]:
        if isinstance(self._task, Annotates):
            annotation = self._task.annotation(row, prediction)
            answer_label = self._first_label if annotation.question is not None else None
            spans = [
                span | {"label": label}
                for span in annotation.entities
                if (label := answer_label or self._project_label(span["label"]))
            ]
            return span_results(annotation._replace(entities=spans), self._names)
        if self._tag == "TextArea":
            return [self._names | {"type": "textarea", "value": {"text": [prediction]}}]
        label = self._project_label(str(prediction))
        choice = {"type": "choices", "value": {"choices": [label]}, "score": getattr(prediction, "score", None)}
        return [self._names | choice] if label else []

    def _project_label(self, label: str) -> str | None:
        """Return the project's name for a label, or None if it has none: Label Studio refuses unknown labels.

        A config that lists no labels takes them from each task, so any label is sent as it is.
        """
        name = self._labels.get(spelled(label)) if self._labels else label
        if not name:
            say_once(
                f"The labeling config has no label {label}, so it is not sent. Add it, or name it in predicted_values."
            )
        return name


def _control_tag(task: AnyTask) -> str:
    """Return the tag of the control that can show the task's predictions."""
    if isinstance(task, Annotates):
        return "Labels"
    return "TextArea" if task.prediction_type is str else "Choices"


def _parse_xml(xml: str) -> ElementTree.Element:
    try:
        if "<!DOCTYPE" in xml:  # its entities may expand to gigabytes
            raise ElementTree.ParseError("it has a DOCTYPE")
        return ElementTree.fromstring(xml)
    except (ElementTree.ParseError, ValueError) as error:
        raise GenError(f"the labeling config is not valid ({error}). Correct it in Label Studio.") from error
