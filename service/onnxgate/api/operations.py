"""What an orchestrator asks of a process, and the id and log line of each request."""

import logging
import os
import re
from http import HTTPStatus
from time import perf_counter
from typing import Any

from apiflask import APIBlueprint, APIFlask
from flask import Response, current_app, g, request
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from onnxgate.api.context import EXTENSION, allow, current_actor, current_registry
from onnxgate.domain.auth import ALL_MODELS
from onnxgate.domain.base import Record
from onnxgate.domain.errors import Forbidden
from onnxgate.logs import log_context
from onnxgate.registry.maintenance.health import Readiness, readiness
from onnxgate.registry.maintenance.metrics import JobMetrics

blueprint = APIBlueprint("operations", __name__)

REQUEST_ID = "X-Request-ID"
_USABLE_ID = re.compile(r"[A-Za-z0-9._:=-]{1,128}")
_METRICS = f"{EXTENSION}.metrics"
_METRICS_ANSWER: Any = {
    200: {
        "description": "Prometheus's text format",
        "content": {"text/plain": {"schema": {"type": "string"}}},
    }
}

log = logging.getLogger("onnxgate.requests")


class Health(Record):
    status: str


def install(app: APIFlask) -> None:
    app.extensions[_METRICS] = JobMetrics(app.extensions[EXTENSION])
    app.before_request(_begin)
    app.after_request(_tell)
    app.teardown_request(_forget)
    app.register_blueprint(blueprint)


@blueprint.get("/healthz")
@blueprint.output(Health)
@allow("anyone")
def alive() -> Health:
    """Tell that the process answers."""
    return Health(status="ok")


@blueprint.get("/readyz")
@blueprint.output(Readiness)
@allow("anyone")
def ready() -> Readiness:
    """Tell whether the process can serve requests: 503 without the database or the storage.

    With no broker or no worker the status is `degraded`, since a rollback must still get through.
    """
    return readiness(current_registry())


@blueprint.get("/metrics")
@blueprint.doc(responses=_METRICS_ANSWER)
@allow("reader")
def metrics() -> Response:
    """Read the whole registry's Prometheus metrics."""
    if (actor := current_actor()).models != ALL_MODELS:
        raise Forbidden(
            "model_out_of_scope",
            f"The metrics cover every model, and `{actor.name}` is limited to `{actor.models}`.",
        )
    text = generate_latest(current_app.extensions[_METRICS])
    return Response(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _begin() -> None:
    environ = request.environ
    offered = environ.get("HTTP_X_REQUEST_ID")
    key = offered if offered and _USABLE_ID.fullmatch(offered) else os.urandom(8).hex()
    environ["onnxgate.started"] = perf_counter()
    log_context.set({"request": key})


def _tell(response: Response) -> Response:
    """A read that succeeds is logged only at the level `debug`, which keeps it fast."""
    environ, status = request.environ, response.status_code
    response.headers.add(REQUEST_ID, log_context.get().get("request", ""))
    quiet = status < HTTPStatus.BAD_REQUEST and environ["REQUEST_METHOD"] in ("GET", "HEAD")
    level = logging.DEBUG if quiet else logging.INFO
    if log.isEnabledFor(level):
        took = perf_counter() - environ.get("onnxgate.started", perf_counter())
        fields: dict[str, object] = {"status": status, "ms": round(took * 1000, 1)}
        if actor := g.get("actor"):
            fields["actor"] = actor.name
        if status == HTTPStatus.ACCEPTED and response.location:
            fields["job"] = response.location.rpartition("/")[2]
        log.log(level, "%s %s", request.method, request.path, extra={"fields": fields})
    return response


def _forget(_: BaseException | None) -> None:
    log_context.set({})
