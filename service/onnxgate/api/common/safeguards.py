"""Protections for every request: a read timeout, a check of the URL, and safe headers."""

from flask import Flask, Response, request

from onnxgate.api.common.api_version import api_version
from onnxgate.api.common.context import current_registry
from onnxgate.domain.compatibility import API_VERSION_HEADER
from onnxgate.domain.errors import Malformed


def install(app: Flask) -> None:
    app.before_request(_set_read_timeout)
    app.before_request(_refuse_nul_in_url)
    app.before_request(_refuse_invalid_api_version)
    app.after_request(_add_headers)


def _set_read_timeout() -> None:
    if connection := request.environ.get("gunicorn.socket"):
        connection.settimeout(current_registry().settings.read_timeout_seconds)


def _refuse_nul_in_url() -> None:
    if "\0" in request.path or b"%00" in request.query_string or b"\0" in request.query_string:
        raise Malformed("malformed_url", "The URL contains a NUL character.")


def _refuse_invalid_api_version() -> None:
    api_version()  # before the request changes anything


def _add_headers(response: Response) -> Response:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-cache")
    response.vary.add(API_VERSION_HEADER)
    return response
