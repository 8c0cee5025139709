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
from gen.tasks.base import Annotates, AnyTask, ChoosesLabels, FillsColumns
from gen.types import Outcome
from gen.utils.console import say_once
from templates.ner.verbalizer import spelled

Data = Mapping[str, Any]
ScoredText = tuple[str, float | None]


class _StudioTask(BaseModel):
    data: dict[str, Any]


class StudioRequest(BaseModel):
    """The fields that are read from Label Studio's request for predictions."""

    tasks: list[_StudioTask]
    label_config: str


class LabelingConfig:
    """Finds the controls in a project's XML that can show the task's predictions, and converts to their format."""

    def __init__(self, task: AnyTask, xml: str) -> None:
        self._task = task
        self._xml = LabelingXml(xml)
        self._field_controls = _field_controls(task, self._xml)
        self._control = self._main_control()
        self._control.check_text()

    def records(self, request: StudioRequest) -> list[Record]:
        """Return a record for each of Label Studio's tasks."""
        return [Record(f"tasks[{index}].data", self._inputs(task.data)) for index, task in enumerate(request.tasks)]

    def prediction(self, data: Data, row: Any, outcome: Outcome[Any]) -> dict[str, Any]:
        """Return the outcome of a row as one of Label Studio's predictions. A blank row has an empty result.

        Its score is the row's confidence if it has one, so that a filter on the score finds the rows that need review.
        """
        if "blank" in outcome.warnings:
            return {"result": []}
        results = self._results(data, row, outcome.prediction)
        scores = [result["score"] for result in results if result.get("score") is not None]
        score = fmean(scores) if scores and outcome.confidence is None else outcome.confidence
        return {"result": results} if score is None else {"result": results, "score": score}

    def _main_control(self) -> Control:
        """Return the first control of the kind that the task needs. The model reads the text that it is attached to."""
        task = self._task
        tag = _control_tag(task)
        control = next(iter([*self._xml.controls(tag), *self._field_controls.values()]), None)
        if control is None:
            others = ", or a <TextArea> or <Choices> with the name of a field" if isinstance(task, FillsColumns) else ""
            raise config_error(f"has no <{tag}> for a prediction of {task.config.task}. Add one{others}.")
        if _is_multi_label(task) and not control.allows_several:
            raise config_error('allows only one choice, and this run may predict several. Add choice="multiple".')
        return control

    def _inputs(self, data: Data) -> Data:
        """Return a task's data with the texts that Label Studio shows under the names of the run's inputs."""
        inputs = self._task.input_fields
        main_input = self._task.row_type.input_fields[-1]
        names = form_fields(self._task)
        is_complete = data.keys() >= set(names) or data.keys() >= set(inputs)
        has_spans = self._control.tag == "Labels"
        if is_complete and not has_spans:
            return data
        texts = self._xml.texts(data)
        other_names = {*names, *inputs} - {main_input, self._task.config.data.fields.get(main_input)}
        if not has_spans and len(texts) == len(inputs) > 1 and other_names.isdisjoint(data):
            return {**data, **dict(zip(inputs, texts, strict=True))}
        text = self._control.text(data)
        return data if text is None else self._with_text(data, main_input, text, is_complete)

    def _with_text(self, data: Data, field: str, text: Any, is_complete: bool) -> Data:
        """Return the data with `text` as an input. It replaces a value of that name, because offsets refer to it."""
        settings = self._task.config.data
        columns = columns_of(settings.templates.get(field, ""))
        if is_complete and any(data.get(column) == text for column in columns):
            return data  # the template is filled as in training, and has the text as a part
        others = {name: value for name, value in data.items() if name not in columns}
        return others | {field: text, settings.fields.get(field) or field: text}

    def _results(self, data: Data, row: Any, prediction: Any) -> Sequence[Data]:
        task = self._task
        if isinstance(task, FillsColumns):
            return self._field_results(data, row, prediction)
        if isinstance(task, Annotates):
            return _span_results(self._control, data, task.annotation(row, prediction))
        values = task.chosen_labels(prediction) if isinstance(task, ChoosesLabels) else [_scored_text(prediction)]
        return _value_results(self._control, values)

    def _field_results(self, data: Data, row: Any, record: Mapping[str, Any]) -> list[Data]:
        """Return each field in the control that has its name, or else as a span that is labelled with its name."""
        results: list[Data] = []
        spans = []
        for field, value in record.items():
            if value is None:
                continue
            if field in self._field_controls:
                results += _value_results(self._field_controls[field], [_scored_text(value)])
            elif value.start is not None and self._control.tag == "Labels":
                spans.append({"start": value.start, "end": value.end, "label": field, "score": value.score})
            else:
                say_once(f"The labeling config has no <Choices> or <TextArea> named {field}, so it is not sent.")
        text = getattr(row, row.input_fields[-1])
        return [*_span_results(self._control, data, Annotation(text, spans)), *results]


def _control_tag(task: AnyTask) -> str:
    """Return the tag of the control that can show the task's predictions."""
    if isinstance(task, Annotates | FillsColumns):
        return "Labels"
    return "TextArea" if task.prediction_type is str else "Choices"


def _is_multi_label(task: AnyTask) -> bool:
    return "labels" in getattr(task.prediction_type, "model_fields", ())


def _field_controls(task: AnyTask, xml: LabelingXml) -> dict[str, Control]:
    """Return the `<Choices>` or `<TextArea>` of each field of a record that has one with its name."""
    fields = task.filled_columns() if isinstance(task, FillsColumns) else []
    named = {spelled(control.name): control for tag in ("TextArea", "Choices") for control in xml.controls(tag)}
    return {field: named[spelled(field)] for field in fields if spelled(field) in named}


def _scored_text(value: Any) -> ScoredText:
    return str(value), getattr(value, "score", None)


def _value_results(control: Control, values: Sequence[ScoredText]) -> list[dict[str, Any]]:
    """Return the result of a `<TextArea>` with one value, or of a `<Choices>` with those of the values that it has."""
    if control.tag == "TextArea":
        ((text, score),) = values
        return [control.names | {"type": "textarea", "value": {"text": [text]}, "score": score}]
    known = [(name, score) for label, score in values if (name := control.project_label(label))]
    return choice_results(known, control.names)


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
