"""Send a stored file, with ETag and Range, straight from its blobs."""

import posixpath
import socket
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from urllib.parse import quote

from flask import Response, after_this_request, request

from onnxgate.api.common.context import current_registry
from onnxgate.domain.errors import Problem
from onnxgate.domain.files import Extent, StoredFile, cut
from onnxgate.store.storage.base import Storage, blob_key, damaged, read_extents

OCTET_STREAM = "application/octet-stream"


class RangeNotSatisfiable(Problem):
    status = 416


def send_stored(file: StoredFile, mimetype: str = OCTET_STREAM) -> Response:
    response = Response(mimetype=mimetype)
    response.set_etag(file.sha256)
    response.headers["Accept-Ranges"] = "bytes"
    set_file_name(response, posixpath.basename(file.path))
    if request.if_none_match.contains_weak(file.sha256):
        response.status_code = HTTPStatus.NOT_MODIFIED
        return response

    byte_range = _requested_range(file)
    start, stop = byte_range or (0, file.size)
    if byte_range:
        response.status_code = HTTPStatus.PARTIAL_CONTENT
        response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{file.size}"
    extents = list(cut(file.extents, start, stop - start))
    is_http1 = request.environ.get("SERVER_PROTOCOL", "").startswith("HTTP/1")
    connection = request.environ.get("gunicorn.socket") if is_http1 else None
    response.response = _send(current_registry().storage, extents, connection)
    response.content_length = stop - start
    return response


def set_file_name(response: Response, name: str) -> None:
    """Make it a download. A user's file may be a page, which a browser must never render."""
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(name, safe='')}"


def _requested_range(file: StoredFile) -> tuple[int, int] | None:
    ranges = request.range
    changed = "If-Range" in request.headers and request.if_range.etag != file.sha256
    if ranges is None or changed or ranges.units != "bytes" or len(ranges.ranges) > 1:
        return None
    start, stop = ranges.ranges[0]
    start = max(0, file.size + start) if start < 0 else start
    if start >= file.size:

        @after_this_request
        def name_the_size(refusal: Response) -> Response:
            refusal.headers["Content-Range"] = f"bytes */{file.size}"
            return refusal

        raise RangeNotSatisfiable("bad_range", f"The file has only {file.size} bytes.")
    return start, min(stop or file.size, file.size)


def _send(
    storage: Storage, extents: Sequence[Extent], connection: socket.socket | None
) -> Iterator[bytes]:
    """WSGI can `sendfile` only one whole file, so extents go to gunicorn's socket directly."""
    yield b""  # makes the server write the headers
    for extent in extents:
        key = blob_key(extent.blob)
        if connection and (path := storage.local_path(key)):
            with path.open("rb") as blob:
                if connection.sendfile(blob, extent.offset, extent.length) != extent.length:
                    raise damaged(key, "cut short")
        else:
            yield from read_extents(storage, [extent])
