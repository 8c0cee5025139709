"""Defines what a request may contain, and builds the OpenAPI schema of a run's rows and predictions."""

from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.json_schema import models_json_schema

from gen.config.field_templates import columns_of
from gen.config.schema import Probability
from gen.inference.predictions import Alternative
from gen.tasks.base import AnyTask, ComparesEntries
from gen.types import RowWarning, Stage

_SCHEMAS = "#/components/schemas/{model}"
_REFUSALS = {
    401: "The token is missing or wrong.",
    403: "The request has `explain`, and the server was started without `--explain`.",
    413: "The body has too many bytes or rows.",
    422: "A bad row or setting.",
    429: "The queue is full.",
    503: "The server is stopping, or cannot predict at the moment.",
    504: "The request took longer than `--max-seconds`.",
}
_OTHER_ROUTES = [
    ("get", "/health", "Say that the server is up"),
    ("get", "/metrics", "Give the metrics for Prometheus"),
    ("get", "/run", "Describe the run to the page"),
    ("post", "/setup", "Check that a Label Studio project can show the predictions"),
    ("get", "/versions", "Give the run's version to Label Studio"),
    ("post", "/webhook", "Ignore Label Studio's notice of an annotation"),
]


class RequestDecoding(BaseModel):
    """The keys of `decoding` that a request may set. Their bounds limit the time that a row can take."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    n_best: Annotated[int, Field(ge=1, le=10)] | None = None
    num_beams: Annotated[int, Field(ge=1, le=10)] | None = None
    max_new_tokens: Annotated[int, Field(ge=1, le=512)] | None = None
    max_characters: Annotated[int, Field(ge=1, le=100_000)] | None = None
    length_penalty: Annotated[float, Field(ge=-5, le=5)] | None = None
    no_repeat_ngram_size: Annotated[int, Field(ge=0, le=20)] | None = None
    do_sample: bool | None = None
    temperature: Annotated[float, Field(ge=0.01, le=10)] | None = None
    top_k: Annotated[int, Field(ge=0, le=1000)] | None = None
    top_p: Probability | None = None


class PredictRequest(BaseModel):
    """The body of `POST /predict`."""

    model_config = ConfigDict(extra="forbid")

    rows: list[Any]
    explain: bool = False
    alternatives: Annotated[int, Field(ge=0, le=10)] = 0
    details: bool = False
    decoding: RequestDecoding = RequestDecoding()


class Refusal(BaseModel):
    """The body of a response whose status is not 200."""

    error: Annotated[str, Field(description="What is wrong, where, and how to correct it.")]


class Explanation(BaseModel):
    """The text that the model saw for a row, and the training rows that were retrieved for it."""

    model_input: str
    neighbours: list[dict[str, Any]]


class DecisionDetails(BaseModel):
    """The probability that was compared with a threshold, and the stage that gave it."""

    probability: float
    threshold: float
    decided_by: Stage


class RowDetails(BaseModel):
    """The texts that were read from a row, and how its prediction was decided."""

    inputs: Annotated[dict[str, str], Field(description="After `data.templates`. Offsets refer to these.")]
    decision: DecisionDetails | None


def form_fields(task: AnyTask) -> list[str]:
    """Return the names of a row's input fields, as the training files had them."""
    data = task.config.data
    retrieval = task.config.retrieval
    names = [
        name
        for field in task.input_fields
        for name in (
            columns_of(data.templates[field]) if field in data.templates else [data.fields.get(field) or field]
        )
    ]
    if isinstance(task, ComparesEntries) and (fields := task.linkage().fields):
        names = [f"{side}_{name}" for name in fields for side in task.row_type.input_fields]
    return list(dict.fromkeys([*names, *filter(None, (retrieval.same, retrieval.earlier))]))


def openapi_document(task: AnyTask, version: str, allows_explain: bool) -> dict[str, Any]:
    """Return the OpenAPI description of the server of a run."""
    responses = {"200": _json_content("Response", "One prediction for each row, in order.")}
    responses |= {str(status): _json_content("Refusal", description) for status, description in _REFUSALS.items()}
    predict = {
        "summary": "Predict",
        "operationId": "predict_predict_post",  # generated clients name their method after it
        "requestBody": _json_content("Request") | {"required": True},
        "responses": responses,
    }
    others = {
        path: {method: {"summary": summary, "responses": {"200": {"description": "Success."}}}}
        for method, path, summary in _OTHER_ROUTES
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"gen: {task.config.task}", "version": version},
        "paths": {"/predict": {"post": predict}, **others},
        "components": {"schemas": _predict_schemas(task, allows_explain)},
    }


def _predict_schemas(task: AnyTask, allows_explain: bool) -> dict[str, Any]:
    """Return the OpenAPI components `Request`, `Response` and `Refusal`, with all that they refer to."""
    models: Any = [
        (_request_model(task, allows_explain), "validation"),
        (_response_model(task), "serialization"),
        (Refusal, "serialization"),
    ]
    return dict(models_json_schema(models, ref_template=_SCHEMAS)[1]["$defs"])


def _request_model(task: AnyTask, allows_explain: bool) -> type[BaseModel]:
    """Return the model of a request, whose rows have the field names of the task or those of the training files."""
    fields = task.row_type.model_fields
    config = ConfigDict(extra="allow")
    optional: dict[str, Any] = {
        name: (fields[name].rebuild_annotation(), None)
        for name in task.row_type.optional_input_fields
        if name not in task.input_fields
    }
    by_task: dict[str, Any] = {name: (fields[name].rebuild_annotation() | None, ...) for name in task.input_fields}
    row_models: list[Any] = [create_model("Row", __config__=config, **by_task | optional)]
    names = form_fields(task)
    if names != list(by_task):
        by_file: dict[str, Any] = {
            f"field_{index}": (str | None, Field(alias=name)) for index, name in enumerate(names)
        }
        row_models.append(create_model("RowAsInTraining", __config__=config, **by_file | optional))
    row: Any = reduce(or_, row_models)
    explain: Any = bool if allows_explain else Literal[False]
    return create_model(
        "Request",
        __base__=PredictRequest,
        rows=(list[row], ...),
        explain=(explain, Field(False, description="Only a server started with `--explain` allows true.")),
    )


def _response_model(task: AnyTask) -> type[BaseModel]:
    prediction: Any = task.prediction_type
    if task.blank_prediction() is None:
        prediction |= None
    own: dict[str, Any] = {}
    if task.has_confidence:
        own["confidence"] = (list[Probability], Field(description="The estimated quality of each prediction."))
    if task.config.review.is_on:
        own["needs_review"] = (list[bool], Field(description="Whether a person should check each prediction."))
    return create_model(
        "Response",
        predictions=(list[prediction], Field(description="One for each row. That of a blank row is empty or null.")),
        warnings=(list[list[RowWarning]], Field(description="A list for each row, in the order of `predictions`.")),
        alternatives=(list[list[Alternative]], Field(None, description="With `alternatives`.")),
        explanations=(list[Explanation], Field(None, description="With `explain`.")),
        details=(list[RowDetails], Field(None, description="With `details`.")),
        unreadable=(list[int], Field(None, description="The indexes of the rows with the warning `unreadable`.")),
        **own,
    )


def _json_content(model: str, description: str = "") -> dict[str, Any]:
    """Return the OpenAPI description of a JSON body that follows the named component."""
    return {
        "description": description,
        "content": {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=model)}}},
    }
