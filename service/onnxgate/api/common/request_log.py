"""Give each request an id, and log one line about it."""

import logging
import os
import re
from http import HTTPStatus
from time import perf_counter

from flask import Flask, Response, g, request

from onnxgate.logs import log_context

_ID_HEADER = "X-Request-ID"
_VALID_ID = re.compile(r"[A-Za-z0-9._:=-]{1,128}")

log = logging.getLogger("onnxgate.requests")


def install(app: Flask) -> None:
    app.before_request(_start_request)
    app.after_request(_log_request)
    app.teardown_request(_clear_log_context)


def _start_request() -> None:
    environ = request.environ
    given = environ.get("HTTP_X_REQUEST_ID")
    request_id = given if given and _VALID_ID.fullmatch(given) else os.urandom(8).hex()
    environ["onnxgate.started"] = perf_counter()
    log_context.set({"request": request_id})


def _log_request(response: Response) -> Response:
    """A read that succeeds is logged only at the level `debug`, which keeps it fast."""
    environ, status = request.environ, response.status_code
    response.headers.add(_ID_HEADER, log_context.get().get("request", ""))
    quiet = status < HTTPStatus.BAD_REQUEST and environ["REQUEST_METHOD"] in ("GET", "HEAD")
    level = logging.DEBUG if quiet else logging.INFO
    if log.isEnabledFor(level):
        seconds = perf_counter() - environ.get("onnxgate.started", perf_counter())
        fields: dict[str, object] = {"status": status, "ms": round(seconds * 1000, 1)}
        if actor := g.get("actor"):
            fields["actor"] = actor.name
        if status == HTTPStatus.ACCEPTED and response.location:
            fields["job"] = response.location.rpartition("/")[2]
        log.log(level, "%s %s", request.method, request.path, extra={"fields": fields})
    return response


def _clear_log_context(_: BaseException | None) -> None:
    log_context.set({})
