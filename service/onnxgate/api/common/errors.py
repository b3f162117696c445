"""Every error is sent as `application/problem+json`."""

import logging
from http import HTTPStatus

from apiflask import APIFlask, HTTPError
from flask import Response, request
from werkzeug.exceptions import HTTPException

from onnxgate.domain.base import ProblemView
from onnxgate.domain.documents.validation import invalid_document
from onnxgate.domain.errors import DiskFull, Problem, Unavailable, is_disk_full
from onnxgate.store.database import DATABASE_UNAVAILABLE

PROBLEM_JSON = "application/problem+json"

log = logging.getLogger("onnxgate.api.errors")  # operators filter logs by this name


def install(app: APIFlask) -> None:
    for kind in (Exception, HTTPError, HTTPException):
        app.register_error_handler(kind, _respond)


def as_problem(error: Exception) -> Problem:
    """Any exception as a problem that can be shown. An unexpected one is logged."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, HTTPError):  # APIFlask raises these only when input is invalid
        [(location, faults)] = dict(error.detail).items()
        places = ((key.removeprefix("_schema"), text) for key in faults for text in faults[key])
        return invalid_document("the request" if location == "json" else f"the {location}", places)
    if isinstance(error, HTTPException):
        code = error.name.lower().replace(" ", "_")
        problem = Problem(code, f"{request.method} {request.path}: {error.description}")
        problem.status = error.code or 500
        return problem
    if is_disk_full(error):
        return DiskFull("disk_full", "The server's disk is full, and nothing was stored.")
    if isinstance(error, DATABASE_UNAVAILABLE):
        log.warning("The database is unavailable: %s", getattr(error, "orig", error))
        return Unavailable("database_unavailable", "The database does not answer. Try again.")
    log.error("%s %r failed", request.method, request.path, exc_info=error)
    return Problem("internal_error", "The server had an internal error. Its log has the cause.")


def _respond(error: Exception) -> Response:
    problem = as_problem(error)
    view = ProblemView(
        title=HTTPStatus(problem.status).phrase,
        status=problem.status,
        code=problem.code,
        detail=problem.detail.encode(errors="backslashreplace").decode(),
        reasons=problem.reasons,
    )
    response = Response(view.model_dump_json(), problem.status, mimetype=PROBLEM_JSON)
    if problem.status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    if allowed := getattr(error, "valid_methods", None):
        response.headers["Allow"] = ", ".join(allowed)
    return response
