"""Requests, retries, errors and paging."""

import os
import time
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, Protocol, Self, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx
from pydantic import BaseModel, ValidationError

from onnxgate.domain.base import ProblemView
from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.jobs import JobView

ViewT = TypeVar("ViewT", bound=BaseModel)

DEFAULT_URL = "http://127.0.0.1:8420"
RETRY_PAUSES = (0.2, 0.5, 1, 2)
_PASSING_STATUSES = (502, 503, 504)
_LONGEST_PAGE = 200
_POLL_SECONDS = 30
_WATCHED_POLL_SECONDS = 0.5
_OUTAGE_SECONDS = 120


class Progress(Protocol):
    def __call__(self, task: str, done: int | None, total: int | None, /) -> None:
        """Told of bytes moved, or with no numbers of a job's stage."""


class Connection:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 120,
        progress: Progress | None = None,
    ) -> None:
        self.url = (url or os.environ.get("ONNXGATE_URL") or DEFAULT_URL).rstrip("/")
        self._token = (token or os.environ.get("ONNXGATE_TOKEN", "")).strip()
        self._timeout = timeout
        self._progress = progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if http := vars(self).pop("_http", None):
            http.close()

    def job(self, job: str) -> JobView:
        return self._call(JobView, "GET", path("jobs", job))

    def wait(self, job: JobView | str, timeout: float | None = None) -> JobView:
        """The job once it has ended, or as it is after `timeout`. Outlasts a server's restart."""
        view = self.job(job) if isinstance(job, str) else job
        started = answered = time.monotonic()
        poll = _WATCHED_POLL_SECONDS if self._progress else _POLL_SECONDS
        while not view.ended:
            asked = time.monotonic()
            if (left := poll if timeout is None else started + timeout - asked) <= 0:
                break
            self._tell(view.progress or view.state.capitalize())
            try:
                params = {"wait": min(poll, left, self._timeout / 2)}
                view = self._call(JobView, "GET", path("jobs", view.id), params=params)
                answered = time.monotonic()
            except Unavailable:
                if time.monotonic() - answered > _OUTAGE_SECONDS:
                    raise
            if not view.ended and time.monotonic() - asked < _WATCHED_POLL_SECONDS / 2:
                time.sleep(_WATCHED_POLL_SECONDS / 2)  # the server has no room for waiters
        return view

    @cached_property
    def _http(self) -> httpx.Client:
        if not self.url.startswith(("http://", "https://")):
            raise Problem("invalid_url", f"`{self.url}` must start with http:// or https://.")
        if not (self._token.isascii() and self._token.isprintable()):
            raise Problem("invalid_token", "The token holds characters that no token has.")
        return httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {self._token}"} if self._token else {},
            timeout=httpx.Timeout(self._timeout, connect=10),
        )

    def _tell(self, task: str, done: int | None = None, total: int | None = None) -> None:
        if self._progress:
            self._progress(task, done, total)

    def _send(
        self, method: str, url: str, *, repeatable: bool = False, **options: Any
    ) -> httpx.Response:
        """Send a request, and raise its problem. One that is safe to repeat is retried."""
        if "params" in options:
            options["params"] = {k: v for k, v in options["params"].items() if v is not None}
        for pause in RETRY_PAUSES if repeatable or method == "GET" else ():
            try:
                return self._send_once(method, url, **options)
            except Unavailable:
                time.sleep(pause)
        return self._send_once(method, url, **options)

    def _send_once(self, method: str, url: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, url, **options)
        except httpx.TransportError as error:
            raise self._unreachable(error) from error
        raise_for_problem(response)
        return response

    def _unreachable(self, error: Exception) -> Unavailable:
        return Unavailable(
            "unreachable",
            f"Cannot reach the registry at {self.url} ({error or type(error).__name__}). Is "
            "`onnxgate serve` running, and is ONNXGATE_URL right?",
        )

    def _call(self, kind: type[ViewT], method: str, url: str, **options: Any) -> ViewT:
        try:
            return kind.model_validate_json(self._send(method, url, **options).content)
        except ValidationError:
            raise Problem("not_a_registry", f"{self.url} does not answer like onnxgate.") from None

    def _start_job(self, url: str, wait: bool, **options: Any) -> JobView:
        key = {"Idempotency-Key": uuid4().hex}
        job = self._call(JobView, "POST", url, repeatable=True, headers=key, **options)
        return self.wait(job) if wait else job

    def _list(
        self, kind: type[ViewT], url: str, limit: int | None = None, /, **params: Any
    ) -> list[ViewT]:
        def items() -> Iterator[ViewT]:
            page = {"next_cursor": None}
            size = min(limit or _LONGEST_PAGE, _LONGEST_PAGE)
            while True:
                query = params | {"limit": size, "cursor": page["next_cursor"]}
                page = self._send("GET", url, params=query).json()
                yield from map(kind.model_validate, page["items"] or ())
                if not page["next_cursor"]:
                    return

        return list(islice(items(), limit))


def path(*segments: object) -> str:
    """A URL path in which each segment stays one segment, whatever it holds."""
    quoted = (quote(str(segment), safe="") for segment in segments)
    return "".join(f"/{s.replace('.', '%2E') if s in ('.', '..') else s}" for s in quoted)


def version_path(model: str, ref: int | str, *segments: object) -> str:
    return path("models", model, "versions", ref, *segments)


def raise_for_problem(response: httpx.Response) -> None:
    if response.is_success or response.status_code == httpx.codes.NOT_MODIFIED:
        return
    kind = Unavailable if response.status_code in _PASSING_STATUSES else Problem
    try:
        view = ProblemView.model_validate_json(response.read())
        problem = kind(view.code, view.detail, view.reasons)
    except ValidationError:
        answer = f"{response.status_code} {response.reason_phrase}"
        problem = kind("http_error", f"{response.request.url} answered {answer}.")
    problem.status = response.status_code
    raise problem
