"""Tell uploads and downloads from other requests by their headers, before they get a thread."""

import re
from typing import NamedTuple, Self
from urllib.parse import unquote_to_bytes

from onnxgate.api.common.errors import PROBLEM_JSON
from onnxgate.domain.base import ProblemView

#: A body up to this size is received before its request gets a thread.
SMALL_BODY_BYTES = 2**15
END_OF_HEADERS = b"\r\n\r\n"
_RETRY_SECONDS = 2

_LENGTH = re.compile(rb"(?i)\r\ncontent-length:[ \t]*(\d{1,19})")
_UNBUFFERED = re.compile(rb"(?i)\r\n(?:transfer-encoding|expect):")
_ORIGIN = re.compile(rb"^\w+://[^/]*")
#: A delta is a small body for which the server reads and writes a whole part.
_READS_FILES = re.compile(
    rb"""GET\ (?:
        (?:/api/v1)?/models/[^/\ ]+/
            (?: versions/[^/\ ]+/(?: files/ | bundles/ | probes/ | exports/\w+\.zip )
              | versions/[^/\ ]+/signed\.tar\.gz
              | goldens/[^/\ ]+/goldens\.zip )
      | /api/v1/inquiries/[^/\ ]+/files/
      | /api/2\.0/mlflow-artifacts/artifacts/
      | /netron/
      | /docs/
    )
    | POST\ /api/v1/models/[^/\ ]+/versions/[^/\ ]+/(?: ranges | checksums )/
    | (?: POST | PATCH )\ /api/v1/models/[^/\ ]+/uploads [^\ ]* [?&]delta=
    """,
    re.VERBOSE,
)


class RequestHead(NamedTuple):
    size: int
    """The bytes that must arrive before the request gets a thread."""
    is_transfer: bool

    @classmethod
    def of(cls, received: bytes | bytearray) -> Self | None:
        """None until the headers have ended. gunicorn parses and validates them later."""
        if (end := received.find(END_OF_HEADERS)) < 0:
            return None
        body = int(found[1]) if (found := _LENGTH.search(received, 0, end)) else 0
        size = end + len(END_OF_HEADERS)
        if body > SMALL_BODY_BYTES or _UNBUFFERED.search(received, 0, end):
            return cls(size, is_transfer=True)
        return cls(size + body, is_transfer=_reads_files(bytes(received[:end])))


def _reads_files(head: bytes) -> bool:
    """The target is decoded as for routing, so that no spelling of it escapes the limit."""
    method, _, rest = head.partition(b" ")
    target = unquote_to_bytes(_ORIGIN.sub(b"", rest.partition(b" ")[0])).replace(b" ", b"+")
    return bool(_READS_FILES.match(b"%s %s" % (method, target)))


def busy_response() -> bytes:
    problem = ProblemView(
        title="Service Unavailable",
        status=503,
        code="too_many_transfers",
        detail="The server has as many uploads and downloads as ONNXGATE_API_TRANSFERS allows. "
        "Try again.",
        reasons=[],
    ).model_dump_json()
    return (
        f"HTTP/1.1 503 Service Unavailable\r\nRetry-After: {_RETRY_SECONDS}\r\n"
        f"Content-Type: {PROBLEM_JSON}\r\nContent-Length: {len(problem)}\r\n"
        f"Connection: close\r\n\r\n{problem}"
    ).encode()
