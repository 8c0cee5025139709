"""The routes of the server."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from gen.serving.admission import SECURITY_HEADERS, AdmissionControl, Limits
from gen.serving.batching import ServerStopping
from gen.serving.label_studio import LabelingConfig
from gen.serving.refusals import HttpError, refusing
from gen.serving.schema import form_fields, json_content, predict_schemas
from gen.serving.service import Service, parse_json
from gen.tasks.base import ComparesEntries, FillsColumns, Ranks
from gen.utils.rendering import label_hues

_SMALL_BODY_BYTES = 2**14  # A larger body is handled in a thread, so that it holds up no other request.
_PAGE_FILES = {
    "/": ("serving/page.html", "text/html"),
    "/style.css": ("utils/style.css", "text/css"),
    "/page.css": ("serving/page.css", "text/css"),
    "/page.js": ("serving/page.js", "text/javascript"),
}
_REFUSALS = {
    403: "The request has `explain`, and the server was started without `--explain`.",
    413: "The body has too many bytes or rows.",
    422: "A bad row or setting.",
    429: "The queue is full.",
    503: "The server is stopping, or cannot predict at the moment.",
    504: "The request took longer than `--max-seconds`.",
}


def create_app(service: Service, limits: Limits) -> FastAPI:
    """Return the application that serves a run. It does not check who is asking: `AccessControl` does that."""
    admission = AdmissionControl(service.metrics, limits)
    task = service.task

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(service.batcher.work())
        yield
        worker.cancel()
        service.log_counts()

    # FastAPI's pages for the schema load their scripts from the network.
    app = FastAPI(
        title=f"gen: {task.config.task}", version=service.version, lifespan=lifespan, docs_url=None, redoc_url=None
    )
    responses = {"200": json_content("Response", "One prediction for each row, in order.")}
    responses |= {str(status): json_content("Refusal", description) for status, description in _REFUSALS.items()}

    @app.post(
        "/predict", openapi_extra={"requestBody": json_content("Request") | {"required": True}, "responses": responses}
    )
    async def predict(request: Request) -> Response:
        return await admission.respond(request, lambda body: _predict(service, body, limits.rows))

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "UP"}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/run")
    async def run() -> dict[str, Any]:
        """Describe the run to the page."""
        record_fields = task.filled_columns() if isinstance(task, FillsColumns) else []
        return {
            "name": service.name,
            "task": task.config.task,
            "language": task.config.language,
            "version": service.version,
            "fields": form_fields(task),
            "has_two_sides": isinstance(task, ComparesEntries),
            "hues": label_hues(record_fields or task.span_labels()),
            "span_input": task.row_type.input_fields[-1],
            "record_fields": record_fields,
            "review_threshold": service.review_threshold,
            "ranks": isinstance(task, Ranks),
            "generates": task.config.generates,
            "explains": service.allows_explain,
        }

    @app.post("/setup", tags=["Label Studio"])
    async def setup(request: Request) -> Response:
        """Check that a project's labeling config can show the predictions."""

        async def check(body: bytes) -> Any:
            xml = parse_json(body).get("schema")
            # A new project has an empty config, and may be connected before it gets one.
            if isinstance(xml, str) and "toName" in xml:
                LabelingConfig(task, xml)
            return {"model_version": service.version}

        return await admission.respond(request, check)

    @app.get("/versions", tags=["Label Studio"])
    async def versions() -> dict[str, list[str]]:
        return {"versions": [service.version]}

    @app.post("/webhook", tags=["Label Studio"])
    async def webhook() -> dict[str, str]:
        """Ignore Label Studio's notice of an annotation. A served run does not learn."""
        return {"status": "ignored"}

    for path, (name, media_type) in _PAGE_FILES.items():
        app.add_route(path, _static_file(name, media_type), include_in_schema=False)
    schemas = app.openapi().setdefault("components", {}).setdefault("schemas", {})
    schemas.update(predict_schemas(task, service.allows_explain))
    return app


async def _predict(service: Service, body: bytes, max_rows: int) -> dict[str, Any]:
    """Return the content of the response to a body of `POST /predict`."""
    is_small = len(body) < _SMALL_BODY_BYTES
    request = service.parse(body, max_rows) if is_small else await asyncio.to_thread(service.parse, body, max_rows)
    try:
        with refusing("the run cannot predict at the moment. Its search server may be down, or its memory full.", 503):
            results = await service.batcher.results(request.predictor, request.rows, request.tokens)
    except ServerStopping as error:
        raise HttpError(503, "the server is stopping, and has not finished this request. Send it again.") from error
    return request.respond(results) if is_small else await asyncio.to_thread(request.respond, results)


def _static_file(name: str, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    """Return a route that sends a file of the package."""
    content = (files("gen") / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=SECURITY_HEADERS, media_type=media_type)

    return send
