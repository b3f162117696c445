"""Deleting versions and models, health checks and metrics."""

from http import HTTPStatus
from typing import Any

from apiflask import APIBlueprint, APIFlask
from flask import Response, current_app
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from onnxgate.api.common.context import EXTENSION, allow, current_actor, current_registry
from onnxgate.api.common.paths import VERSION
from onnxgate.domain.auth import ALL_MODELS
from onnxgate.domain.base import Record
from onnxgate.domain.deletion import Cleanup, CleanupRequest
from onnxgate.domain.errors import Forbidden, Invalid
from onnxgate.registry.maintenance import deletion
from onnxgate.registry.maintenance.health import Readiness, readiness
from onnxgate.registry.maintenance.metrics import JobMetrics
from onnxgate.registry.paging import whole_number

blueprint = APIBlueprint("maintenance", __name__, tag="Versions")
#: These routes have no prefix, since orchestrators and Prometheus expect them at the root.
_monitoring = APIBlueprint("monitoring", __name__, tag="Operations")

_METRICS = f"{EXTENSION}.metrics"
_METRICS_RESPONSE: Any = {
    200: {
        "description": "Prometheus's text format",
        "content": {"text/plain": {"schema": {"type": "string"}}},
    }
}


class Health(Record):
    status: str


def install_monitoring(app: APIFlask) -> None:
    app.extensions[_METRICS] = JobMetrics(app.extensions[EXTENSION])
    app.register_blueprint(_monitoring)


@blueprint.delete(VERSION)
@blueprint.output({}, status_code=204)
@allow("admin")
def delete_version(model: str, ref: str) -> Response:
    """Delete a version that no alias serves or would next roll back to.

    Give its number, not an alias, so that a repeated request cannot delete another version.
    """
    if (number := whole_number(ref)) is None:
        raise Invalid("number_required", f"Name the version by its number, and not as `{ref}`.")
    deletion.delete_version(current_registry(), current_actor(), model, number)
    return Response(status=HTTPStatus.NO_CONTENT)


@blueprint.post("/models/<model>/delete-unpublished")
@blueprint.input(CleanupRequest, arg_name="body")
@blueprint.output(Cleanup)
@allow("admin")
def delete_unpublished(model: str, body: CleanupRequest) -> Cleanup:
    """Delete the old versions that no alias, rollback, approval or probe needs."""
    return deletion.delete_unpublished(current_registry(), current_actor(), model, body)


@blueprint.delete("/models/<model>")
@blueprint.output({}, status_code=204)
@blueprint.doc(tags=["Models"])
@allow("admin")
def delete_model(model: str) -> Response:
    """Delete a model whose aliases serve nothing. Its name keeps its withdrawals and rejections."""
    deletion.delete_model(current_registry(), current_actor(), model)
    return Response(status=HTTPStatus.NO_CONTENT)


@_monitoring.get("/healthz")
@_monitoring.output(Health)
@allow("anyone")
def alive() -> Health:
    """Check that the process answers."""
    return Health(status="ok")


@_monitoring.get("/readyz")
@_monitoring.output(Readiness)
@allow("anyone")
def ready() -> Readiness:
    """Check whether the process can serve requests: 503 without the database or the storage.

    With no broker, no worker or a full disk the status is `degraded`, since a rollback still works.
    """
    return readiness(current_registry())


@_monitoring.get("/metrics")
@_monitoring.doc(responses=_METRICS_RESPONSE)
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
