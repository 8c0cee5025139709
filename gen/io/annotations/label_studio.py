"""Reads Label Studio's exports (JSON, JSON-MIN and CSV), and writes the pre-annotations that it imports."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, BinaryIO, TypeVar

from gen.errors import GenError
from gen.io.annotations.spans import ANSWER_NAMES, SPAN_NAMES, Annotation, Entity, with_spans, with_true_offsets
from gen.io.layouts import Fields, Layout, LeftOut, Wanted
from gen.io.values import as_json, from_cell
from gen.utils.console import say_once

T = TypeVar("T")

_ABOUT_THE_ANNOTATION = {"annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_UNANNOTATED = "[it has|they have] no annotation, or only cancelled ones"


def _is_task(fields: Fields, _: Wanted) -> bool:
    return isinstance(fields.get("data"), dict) and bool(fields.keys() & {"annotations", "completions", "predictions"})


def _from_task(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    data, done = task_parts(records[0])
    results = [
        [result["value"] for result in annotation["result"] if _is_span(result.get("value"))] for annotation in done
    ]
    yield _row(data, done, results, wanted)


def task_parts(task: Fields) -> tuple[Fields, list[Fields]]:
    """Return the data of a task in a JSON export, and its annotations that were not cancelled."""
    # An export always has the first key. Its predictions are a model's, and nobody has checked them.
    key = next(name for name in ("annotations", "completions", "predictions") if name in task)
    done = [given for given in task[key] or [] if not (given.get("was_cancelled") or given.get("skipped"))]
    return {"id": task["id"], **task["data"]} if "id" in task else task["data"], done


def _is_flat(fields: Fields, wanted: Wanted) -> bool:
    """Return whether a record is of JSON-MIN or CSV: it has spans, or has the export's ids and no other gold."""
    if not wanted.gold or _flat_spans(fields):
        return wanted.gold
    own = {wanted.name("entities"), wanted.name("answer"), *SPAN_NAMES[:3], *ANSWER_NAMES}
    has_gold = any(fields[name] != "" for name in own & fields.keys()) or any(map(fields.get, SPAN_NAMES[3:]))
    return "annotation_id" in fields and not has_gold


def _task_of(fields: Fields) -> object:
    """Return a key that is equal for the records of one task: its id and its texts."""
    texts = [value for value in without_annotator(fields).values() if isinstance(value, str)]
    return (fields["id"], [text for text in texts if text and text == from_cell(text)]) if "id" in fields else object()


def _from_flat(records: list[Fields], wanted: Wanted) -> Iterator[Fields]:
    own, done = flat_parts(records)
    data = {name: value for name, value in own.items() if not _flat_spans({name: value})}
    yield _row(data, done, list(map(_flat_spans, done)), wanted)


def flat_parts(records: Sequence[Fields]) -> tuple[Fields, list[Fields]]:
    """Return the data and the annotations of a task in JSON-MIN or CSV, which have a record per annotation."""
    done = [
        given for given in records if given.get("annotation_id", True) not in (None, "") and not _is_cancelled(given)
    ]
    return without_annotator(records[0]), done


def without_annotator(fields: Fields) -> dict[str, Any]:
    """Return a record of JSON-MIN or CSV without the columns that say who annotated it, and when."""
    return {name: value for name, value in fields.items() if name not in _ABOUT_THE_ANNOTATION}


def _is_cancelled(fields: Fields) -> bool:
    return str(fields.get("was_cancelled")).lower() == "true"


def _flat_spans(fields: Fields) -> list[Mapping[str, Any]]:
    lists = (value for value in map(from_cell, fields.values()) if isinstance(value, list))
    return [value for values in lists for value in values if _is_span(value)]


def _is_span(value: Any) -> bool:
    return isinstance(value, dict) and {"start", "end", "labels"} <= value.keys()


def _row(data: Fields, annotations: Sequence[Fields], results: Sequence[Sequence[Fields]], wanted: Wanted) -> Fields:
    text = text_of(data, annotations, wanted)
    if not annotations:
        return with_spans(data, text, None, wanted)
    entities = [sorted(_entities(spans), key=itemgetter("start", "end", "label")) for spans in results]
    return with_spans(data, text, with_true_offsets(text, chosen(annotations, entities, wanted)), wanted)


def text_of(data: Fields, annotations: Sequence[Fields], wanted: Wanted) -> str:
    """Return the text that a task's annotations are about. If gold is wanted and it has none, it is left out."""
    if wanted.gold and not annotations:
        raise LeftOut(_UNANNOTATED)
    texts = {name: value for name, value in data.items() if isinstance(value, str)}
    if not texts:
        raise GenError("its data has no text.")
    return next((texts[name] for name in (wanted.text, "text") if name in texts), max(texts.values(), key=len))


def chosen(annotations: Sequence[Fields], results: Sequence[T], wanted: Wanted) -> T:
    """Return the result of the annotation that is marked as the ground truth, or else of the latest."""
    if any(result != results[0] for result in results):
        say_once(f"{wanted.source.name}: where annotators differ, the ground truth is read, or else the latest.")
    ranks = [(bool(given.get("ground_truth")), str(given.get("updated_at", ""))) for given in annotations]
    return results[max(range(len(ranks)), key=lambda index: (ranks[index], index))]


def _entities(values: Iterable[Fields]) -> Iterator[Entity]:
    for value in values:
        for label in value["labels"]:
            yield {"start": value["start"], "end": value["end"], "label": label, "text": value.get("text")}


def as_label_studio(annotation: Annotation, others: Fields) -> dict[str, Any]:
    """Return a task with one prediction, under the names of Label Studio's templates for entities and for questions."""
    names = {"from_name": "label" if annotation.question is None else "answer", "to_name": "text"}
    prediction = {"model_version": "gen", "result": span_results(annotation, names)}
    return {"data": {"text": annotation.text, **others}, "predictions": [prediction]}


def as_label_studio_choices(labels: Sequence[tuple[str, float | None]], data: Fields) -> dict[str, Any]:
    """Return a task with one prediction, for a control `<Choices name="label" toName="text">`."""
    result = choice_results(labels, {"from_name": "label", "to_name": "text"})
    return {"data": data, "predictions": [{"model_version": "gen", "result": result}]}


def choice_results(labels: Sequence[tuple[str, float | None]], names: Fields) -> list[dict[str, Any]]:
    """Return the results that choose these labels. There is one for all of them, with the lowest of their scores."""
    score = min((score for _, score in labels if score is not None), default=None)
    value = {"choices": [label for label, _ in labels]}
    return [{**names, "type": "choices", "value": value, "score": score}] if labels else []


def span_results(annotation: Annotation, names: Fields) -> list[dict[str, Any]]:
    """Return one result for each span. `names` has the `from_name` and `to_name` of the control."""

    def value(start: int, end: int, label: str, **_: Any) -> dict[str, Any]:
        return {"start": start, "end": end, "text": annotation.text[start:end], "labels": [label]}

    return [
        {"id": str(number), **names, "type": "labels", "score": span.get("score"), "value": value(**span)}
        for number, span in enumerate(annotation.entities)
    ]


def write_array(rows: Callable[[], Iterable[Fields]], file: BinaryIO) -> None:
    """Write rows as one JSON array, which is what Label Studio imports."""
    file.write(b"[")
    file.writelines(f"{',' if number else ''}\n{as_json(row)}".encode() for number, row in enumerate(rows()))
    file.write(b"\n]\n")


LABEL_STUDIO = Layout("Label Studio's JSON", _is_task, _from_task)
LABEL_STUDIO_FLAT = Layout("Label Studio's JSON-MIN or CSV", _is_flat, _from_flat, _task_of)
