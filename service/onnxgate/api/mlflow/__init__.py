"""MLflow's registry routes, for unmodified clients. They show only what is published."""

from apiflask import APIBlueprint
from flask import Response, jsonify, request

from onnxgate.api.common.context import allow
from onnxgate.api.common.errors import as_problem
from onnxgate.api.mlflow import artifacts, models
from onnxgate.domain.errors import NotFound

blueprint = APIBlueprint("mlflow", __name__, enable_openapi=False, url_prefix="/api/2.0")
blueprint.register_blueprint(models.blueprint)
blueprint.register_blueprint(artifacts.blueprint)

_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
#: Errors for which MLflow's own server gives another status than ours.
_BY_CODE = {
    "alias_not_found": (400, "INVALID_PARAMETER_VALUE"),
    "not_published": (404, "RESOURCE_DOES_NOT_EXIST"),
    "unsupported_call": (404, "ENDPOINT_NOT_FOUND"),
}
_BY_STATUS = {
    400: "INVALID_PARAMETER_VALUE",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    409: "INVALID_STATE",
    413: "INVALID_PARAMETER_VALUE",
    422: "INVALID_PARAMETER_VALUE",
    503: "TEMPORARILY_UNAVAILABLE",
}


@blueprint.route("/mlflow/<path:call>", methods=_METHODS)
@blueprint.route("/mlflow-artifacts/<path:call>", methods=_METHODS)
@allow("consumer")
def unsupported(call: str) -> Response:
    raise NotFound(
        "unsupported_call",
        f"onnxgate does not support MLflow's {request.method} {call}. MLflow clients can load, "
        "read and search what is published, and set aliases. Add a version with `onnxgate push`, "
        "and keep MLFLOW_TRACKING_URI at your tracking server.",
    )


@blueprint.errorhandler(Exception)
def _respond(error: Exception) -> tuple[Response, int]:
    problem = as_problem(error)
    default = (problem.status, _BY_STATUS.get(problem.status, "INTERNAL_ERROR"))
    status, code = _BY_CODE.get(problem.code, default)
    response = jsonify(error_code=code, message=problem.detail)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response, status
