"""The routes of the server."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from gen.serving.admission import SECURITY_HEADERS, AdmissionControl, Limits
from gen.serving.batching import ServerStopping
from gen.serving.label_studio import LabelingConfig
from gen.serving.refusals import HttpError, refusing
from gen.serving.schema import form_fields, openapi_document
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
Endpoint = Callable[[Request], Awaitable[Response]]


def create_app(service: Service, limits: Limits) -> Starlette:
    """Return the application that serves a run. It does not check who is asking: `AccessControl` does that."""
    admission = AdmissionControl(service.metrics, limits)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        worker = asyncio.create_task(service.batcher.work())
        yield
        worker.cancel()
        service.log_counts()

    async def predict(request: Request) -> Response:
        return await admission.respond(request, lambda body: _predict(service, body, limits.rows))

    async def setup(request: Request) -> Response:
        return await admission.respond(request, lambda body: _check_project(service, body))

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    routes = [
        Route("/predict", predict, methods=["POST"]),
        Route("/health", _fixed_json({"status": "UP"})),
        Route("/metrics", metrics),
        Route("/run", _fixed_json(_run_description(service))),
        Route("/openapi.json", _fixed_json(openapi_document(service.task, service.version, service.allows_explain))),
        # Label Studio calls these three. A served run does not learn, so the notice of an annotation is ignored.
        Route("/setup", setup, methods=["POST"]),
        Route("/versions", _fixed_json({"versions": [service.version]})),
        Route("/webhook", _fixed_json({"status": "ignored"}), methods=["POST"]),
        *(Route(path, _static_file(name, media_type)) for path, (name, media_type) in _PAGE_FILES.items()),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


def _run_description(service: Service) -> dict[str, Any]:
    """Return what the page needs to know about the run."""
    task = service.task
    record_fields = list(task.filled_columns()) if isinstance(task, FillsColumns) else []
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


async def _check_project(service: Service, body: bytes) -> dict[str, str]:
    """Check that the labeling config of a Label Studio project can show the predictions."""
    xml = parse_json(body).get("schema")
    # A new project has an empty config, and may be connected before it gets one.
    if isinstance(xml, str) and "toName" in xml:
        LabelingConfig(service.task, xml)
    return {"model_version": service.version}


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


def _fixed_json(content: dict[str, Any]) -> Endpoint:
    """Return a route that always sends the same JSON."""

    async def send(_: Request) -> Response:
        return JSONResponse(content, headers=SECURITY_HEADERS)

    return send


def _static_file(name: str, media_type: str) -> Endpoint:
    """Return a route that sends a file of the package."""
    content = (files("gen") / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=SECURITY_HEADERS, media_type=media_type)

    return send
