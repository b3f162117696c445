"""HTTP requests to a registry: addresses, errors and paging."""

import os
import ssl
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from onnxgate.client.retries import with_retries
from onnxgate.domain.base import ProblemView
from onnxgate.domain.compatibility import API_VERSION, API_VERSION_HEADER, read_answer
from onnxgate.domain.errors import Problem, Unavailable, cause_of

ViewT = TypeVar("ViewT", bound=BaseModel)

DEFAULT_URL = "http://127.0.0.1:8420"
_TEMPORARY_STATUSES = (502, 503, 504)
_MAX_PAGE_SIZE = 200


class Progress(Protocol):
    def __call__(self, task: str, done: int | None, total: int | None, /) -> None:
        """Called with the bytes transferred so far, or with a job's stage and no numbers."""


class Connection:
    """Connects on the first request, and again after `close`."""

    def __init__(
        self, url: str | None, token: str | None, timeout: float, progress: Progress | None
    ) -> None:
        self.url = (url or os.environ.get("ONNXGATE_URL") or DEFAULT_URL).rstrip("/")
        self.timeout = timeout
        self.progress = progress
        self._token = (token or os.environ.get("ONNXGATE_TOKEN", "")).strip()

    @cached_property
    def http(self) -> httpx.Client:
        if not self.url.startswith(("http://", "https://")):
            raise Problem("invalid_url", f"`{self.url}` must start with http:// or https://.")
        if not (self._token.isascii() and self._token.isprintable()):
            raise Problem("invalid_token", "The token has characters that are not printable ASCII.")
        authorization = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        return httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={API_VERSION_HEADER: str(API_VERSION), **authorization},
            timeout=httpx.Timeout(self.timeout, connect=10),
            # Certificates are slow to load, and HTTP needs none. An empty context trusts nobody.
            verify=self.url.startswith("https://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def close(self) -> None:
        if http := vars(self).pop("http", None):
            http.close()

    def send(
        self, method: str, path: str, *, idempotent: bool = False, **options: Any
    ) -> httpx.Response:
        """Send a request, and raise a `Problem` if it fails. GET and `idempotent` are retried."""
        if "params" in options:
            options["params"] = {k: v for k, v in options["params"].items() if v is not None}
        send_once = partial(self._send_once, method, path, **options)
        return with_retries(send_once) if idempotent or method == "GET" else send_once()

    def call(self, view: type[ViewT], method: str, path: str, **options: Any) -> ViewT:
        """Send a request, and parse the response as a `view`."""
        try:
            return read_answer(view, self.send(method, path, **options).content)
        except ValidationError:
            raise Problem("not_a_registry", f"{self.url} does not answer like onnxgate.") from None

    def get_list(
        self, view: type[ViewT], path: str, limit: int | None = None, /, **params: Any
    ) -> list[ViewT]:
        """Read a list page by page, up to `limit` items."""

        def items() -> Iterator[ViewT]:
            page = {"next_cursor": None}
            size = min(limit or _MAX_PAGE_SIZE, _MAX_PAGE_SIZE)
            while True:
                query = params | {"limit": size, "cursor": page["next_cursor"]}
                page = self.send("GET", path, params=query).json()
                yield from (read_answer(view, item) for item in page["items"] or ())
                if not page["next_cursor"]:
                    return

        return list(islice(items(), limit))

    def report_progress(self, task: str, done: int | None = None, total: int | None = None) -> None:
        if self.progress:
            self.progress(task, done, total)

    def unreachable(self, error: Exception) -> Unavailable:
        return Unavailable(
            "unreachable",
            f"Cannot reach the registry at {self.url} ({cause_of(error)}). Is "
            "`onnxgate serve` running, and is ONNXGATE_URL right?",
        )

    def _send_once(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self.http.request(method, path, **options)
        except httpx.TransportError as error:
            raise self.unreachable(error) from error
        raise_for_problem(response)
        return response


def api_path(*segments: object) -> str:
    """A URL path in which each segment stays one segment, whatever characters it has."""
    quoted = (quote(str(segment), safe="") for segment in segments)
    return "".join(f"/{s.replace('.', '%2E') if s in ('.', '..') else s}" for s in quoted)


def model_path(model: str, *segments: object) -> str:
    return api_path("models", model, *segments)


def version_path(model: str, ref: int | str, *segments: object) -> str:
    return model_path(model, "versions", ref, *segments)


def raise_for_problem(response: httpx.Response) -> None:
    if response.is_success or response.status_code == httpx.codes.NOT_MODIFIED:
        return
    kind = Unavailable if response.status_code in _TEMPORARY_STATUSES else Problem
    try:
        view = ProblemView.model_validate_json(response.read())
        problem = kind(view.code, view.detail, view.reasons)
    except ValidationError:
        status = f"{response.status_code} {response.reason_phrase}"
        problem = kind("http_error", f"{response.request.url} answered {status}.")
    problem.status = response.status_code
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        problem.retry_after = int(seconds)
    raise problem
