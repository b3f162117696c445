"""Limit the uploads and downloads of a process, so that other requests always find a thread."""

from threading import Semaphore

from flask import Flask, Response, g, request
from werkzeug.datastructures import Headers

from onnxgate.api.common.context import EXTENSION
from onnxgate.domain.errors import Unavailable

#: A body up to this size fits in a socket's buffer, so its client cannot make a thread wait.
SMALL_BODY_BYTES = 2**15
_RETRY_SECONDS = 2


def has_streamed_body(headers: Headers) -> bool:
    """Whether a request's body is read by its thread, and not before the request gets one."""
    length = headers.get("Content-Length", 0, int)
    return length > SMALL_BODY_BYTES or "Transfer-Encoding" in headers or "Expect" in headers


def install(app: Flask) -> None:
    slots = Semaphore(app.extensions[EXTENSION].settings.api_transfers)

    @app.before_request
    def admit_upload() -> None:
        if has_streamed_body(request.headers):
            if not slots.acquire(blocking=False):
                raise _busy()
            g.is_upload = True

    @app.teardown_request
    def end_upload(_: BaseException | None) -> None:
        if g.pop("is_upload", False):
            slots.release()

    @app.after_request
    def admit_download(response: Response) -> Response:
        if not _is_download(response):
            return response
        if not slots.acquire(blocking=False):
            response.close()
            return app.make_response(app.handle_user_exception(_busy()))
        response.direct_passthrough = False  # which would skip the callback
        response.call_on_close(slots.release)
        return response


def _is_download(response: Response) -> bool:
    if request.method != "GET" or not response.is_streamed:
        return False
    return response.content_length is None or response.content_length > SMALL_BODY_BYTES


def _busy() -> Unavailable:
    problem = Unavailable(
        "too_many_transfers",
        "The server has as many uploads and downloads as ONNXGATE_API_TRANSFERS allows. Try again.",
    )
    problem.retry_after = _RETRY_SECONDS
    return problem
