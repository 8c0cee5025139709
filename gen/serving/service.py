"""Turns the body of a request into rows, predicts them, and turns their outcomes into the content of a response."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from threading import Lock
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from gen.datasets.reader import RowReader
from gen.decoding.generator import Job
from gen.errors import GenError, suggest
from gen.inference.predictions import Asked, described
from gen.inference.predictor import Predictor
from gen.io.values import JSON, JSON_ERRORS, fault_of
from gen.serving.batching import RequestBatcher
from gen.serving.label_studio import LabelingConfig, StudioRequest
from gen.serving.metrics import ServerMetrics
from gen.serving.refusals import HttpError, refusing
from gen.serving.schema import PredictRequest, RequestDecoding, form_fields
from gen.serving.workload import count_tokens, worker_count
from gen.types import Item, Outcome
from gen.utils.console import Counts
from templates.scoring.yielding import yield_point

ModelT = TypeVar("ModelT", bound=BaseModel)
Result = tuple[Item[Any], Outcome[Any]]

_BODY_HINT = 'Send a JSON object such as {"rows": [{...}, {...}]}.'
_BAD_BODY = "the body is not a JSON object with the keys that /openapi.json describes."
_LOG_INTERVAL_SECONDS = 60


class ParsedRequest(NamedTuple):
    """The rows of a request with their tokens and their predictor, and a function that makes the response."""

    predictor: Predictor
    rows: Sequence[Any]
    tokens: Sequence[int]
    respond: Callable[[Sequence[Result]], dict[str, Any]]


class _YieldingJob(Job):
    """A job that has a yield point after each batch of generation, also in a second search of the same rows."""

    @classmethod
    def of(cls, job: Job) -> Job:
        return replace(cls(**vars(job)), advance=lambda rows: yield_point())

    def silent(self) -> Job:
        return self.of(super().silent())


class Service:
    """A loaded run as the server uses it. Any thread may call its methods.

    Args:
        predictor: The run.
        name: The name that the page shows.
        version: The name under which Label Studio lists its predictions.
        allows_explain: Whether a request may ask for the neighbours and the model's input, which hold training targets.
    """

    def __init__(self, predictor: Predictor, name: str, version: str, allows_explain: bool = False) -> None:
        self.task = predictor.task
        self.name = name
        self.version = version
        self.allows_explain = allows_explain
        self.review_threshold = predictor.review_threshold
        self.metrics = ServerMetrics()
        self.batcher = RequestBatcher(self.predict, worker_count(predictor))
        self._predictor = predictor
        self._predictor_for = lru_cache(16)(self._vary_predictor)
        self._reader = RowReader(predictor.task)
        self._bad_row = f"the row cannot be read. This run needs the fields {', '.join(form_fields(self.task))}."
        self._counts = Counts()
        self._counts_lock = Lock()
        self._last_logged = monotonic()

    def parse(self, body: bytes, max_rows: int) -> ParsedRequest:
        """Check a body of `POST /predict`, which is in our own format or in Label Studio's."""
        fields = parse_json(body)
        key = "tasks" if "tasks" in fields and "rows" not in fields else "rows"
        if isinstance(fields.get(key), list) and len(fields[key]) > max_rows:
            raise HttpError(413, f"a request may have {max_rows:,} {key}. Send fewer at a time, or raise --max-rows.")
        return self._parse_label_studio(fields) if key == "tasks" else self._parse_rows(fields)

    def predict(self, predictor: Predictor, rows: Sequence[Any]) -> list[Result]:
        """Predict one batch of rows."""
        self.metrics.batch_rows.observe(len(rows))
        counts = Counts()
        with self.metrics.model_seconds.time(), predictor.job(counts=counts) as job:
            items = predictor.items(rows)
            yield_point()
            outcomes = predictor.outcomes(items, _YieldingJob.of(job))
        with self._counts_lock:
            self._counts.update(counts)
        if monotonic() - self._last_logged > _LOG_INTERVAL_SECONDS:
            self.log_counts()
        return list(zip(items, outcomes, strict=True))

    def log_counts(self) -> None:
        """Log how many rows were truncated or had other warnings since the last call. No text is logged."""
        with self._counts_lock:
            self._counts.report()
            self._last_logged = monotonic()

    def _parse_rows(self, fields: dict[str, Any]) -> ParsedRequest:
        request = _validate(PredictRequest, fields)
        if request.explain and not self.allows_explain:
            raise HttpError(
                403,
                "explain: this server does not allow it, because explanations show training targets. "
                "Leave it out, or start the server with `gen serve --explain`.",
            )
        decoding = request.decoding
        if request.alternatives:
            decoding = decoding.model_copy(update={"n_best": request.alternatives})
        with refusing("this run does not take the request's `alternatives` or `decoding`."):
            predictor = self._predictor_for(decoding)
        with refusing(self._bad_row):
            _check_values(request.rows, "rows")
            rows = self._reader.objects(request.rows, gold=False)
        alternatives = decoding.n_best or self.task.config.decoding.n_best or 0
        asked = Asked(alternatives=alternatives, explain=request.explain)
        return _readable_request(predictor, rows, partial(_response, predictor, asked, request.details))

    def _parse_label_studio(self, fields: dict[str, Any]) -> ParsedRequest:
        request = _validate(StudioRequest, fields)
        config = LabelingConfig(self.task, request.label_config)
        with refusing(self._bad_row):
            _check_values([task.data for task in request.tasks], "tasks")
            rows = self._reader.rows_of(config.records(request), gold=False)

        def respond(results: Sequence[Result]) -> dict[str, Any]:
            predictions = [
                config.prediction(task.data, item.row, outcome) | {"model_version": self.version}
                for task, (item, outcome) in zip(request.tasks, results, strict=True)
            ]
            return {"results": predictions}

        return _readable_request(self._predictor, rows, respond)

    def _vary_predictor(self, decoding: RequestDecoding) -> Predictor:
        settings = decoding.model_dump(exclude_none=True)
        return self._predictor.varied(settings.pop("n_best", 0), settings)


def _readable_request(
    predictor: Predictor, rows: Sequence[Any], respond: Callable[[Sequence[Result]], dict[str, Any]]
) -> ParsedRequest:
    """Return the request, unless the model cannot read most of its rows."""
    with refusing("the model's tokenizer cannot read most of the rows. They may be in another language."):
        predictor.check_readable(rows)
    return ParsedRequest(predictor, rows, count_tokens(predictor, rows), respond)


def _response(predictor: Predictor, asked: Asked, has_details: bool, results: Sequence[Result]) -> dict[str, Any]:
    """Return the content of the response to a request with `rows`."""
    rows = [described(predictor.task, item, outcome, asked) for item, outcome in results]
    response: dict[str, Any] = {
        "predictions": [row["prediction"] for row in rows],
        "warnings": [row["warnings"] for row in rows],
    }
    if predictor.task.has_confidence:
        response["confidence"] = [row["confidence"] for row in rows]
    if predictor.task.config.review.is_on:
        response["needs_review"] = [row["needs_review"] for row in rows]
    if asked.alternatives:
        response["alternatives"] = [row.get("alternatives", []) for row in rows]
    if asked.explain:
        response["explanations"] = [
            {"model_input": row["model_input"], "neighbours": row["neighbours"]} for row in rows
        ]
    if has_details:
        response["details"] = [_details(item, outcome) for item, outcome in results]
    if unreadable := [index for index, row in enumerate(rows) if "unreadable" in row["warnings"]]:
        response["unreadable"] = unreadable
    return response


def _details(item: Item[Any], outcome: Outcome[Any]) -> dict[str, Any]:
    """Return the texts that were read from a row, and how its prediction was decided."""
    return {"inputs": item.row.input_texts(), "decision": outcome.decision and outcome.decision._asdict()}


@refusing(_BAD_BODY)
def parse_json(body: bytes) -> dict[str, Any]:
    """Return the JSON object in a body."""
    try:
        value = JSON.decode(body.decode("utf-8-sig").strip())
    except UnicodeDecodeError as error:
        raise GenError(f"the body is not UTF-8 at byte {error.start}. {_BODY_HINT}") from error
    except JSON_ERRORS as error:
        raise GenError(f"the body is not valid JSON ({error}). {_BODY_HINT}") from error
    if not isinstance(value, dict):
        raise GenError(f"the body is not an object. {_BODY_HINT}")
    return value


def _check_values(values: Sequence[Any], name: str) -> None:
    for index, value in enumerate(values):
        if fault := fault_of(value):
            raise GenError(f"{name}[{index}]: {fault}")


@refusing(_BAD_BODY)
def _validate(model: type[ModelT], fields: dict[str, Any]) -> ModelT:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            raise GenError(f"{key}: {problem['msg']}. {_BODY_HINT}") from error
        known = (RequestDecoding if problem["loc"][1:] else model).model_fields
        raise GenError(
            f"{key[:100]}: a request cannot set this; {suggest(str(problem['loc'][-1])[:100], known)}"
        ) from error
