"""Requests to an MLflow server, with the environment variables that MLflow's own client reads."""

import os
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import httpx

from onnxgate.client.retries import with_retries
from onnxgate.domain.errors import Invalid, NotFound, Problem, Unavailable, cause_of

T = TypeVar("T")

_PREFIX = "MLFLOW_TRACKING_"
_DEFAULT_WORKSPACE = "default"
_TEMPORARY_STATUSES = (408, 429, 502, 503, 504)
#: For a 429 that does not say how long to wait.
_RATE_LIMIT_SECONDS = 2


class MissingFile(NotFound):
    """MLflow itself says that a version lacks a file."""


class MlflowConnection:
    """Never sends the credentials to another host."""

    def __init__(self, uri: str) -> None:
        try:
            url = httpx.URL(uri)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise Problem(
                "invalid_url",
                "MLflow's address must start with http:// or https://. For a database or a "
                "folder, start `mlflow server` on it first.",
            )
        if _variable("AUTH") or _is_set("AWS_SIGV4"):
            raise Invalid(
                "invalid_setting",
                f"{_PREFIX}AUTH and {_PREFIX}AWS_SIGV4 are not supported. Unset them, and sign in "
                "with a token or a password.",
            )
        self.display_url = str(url.copy_with(userinfo=b""))
        workspace = os.environ.get("MLFLOW_WORKSPACE", "").strip()
        #: None for the default one.
        self.workspace = None if workspace in ("", _DEFAULT_WORKSPACE) else workspace
        token, user, password = map(_variable, ("TOKEN", "USERNAME", "PASSWORD"))
        headers = {"Authorization": token and f"Bearer {token.strip()}"}
        headers["X-MLFLOW-WORKSPACE"] = workspace
        self._http = httpx.Client(
            base_url=url,
            auth=(user, password) if user and password else None,
            headers={name.encode(): value.encode() for name, value in headers.items() if value},
            verify=_tls_context(),
            timeout=httpx.Timeout(600, connect=10),  # the server may first copy from its store
            follow_redirects=True,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, query: dict[str, Any], read: Callable[[httpx.Response], T]) -> T:
        """Give a successful response to `read`. Both are repeated after a temporary failure."""

        def get_once() -> T:
            try:
                with self._http.stream("GET", path, params=query) as response:
                    if not response.is_success:
                        raise self._failure(response, query.get("path"))
                    return read(response)
            except httpx.RequestError as error:
                detail = f"Cannot read from MLflow at {self.display_url} ({cause_of(error)})."
                raise Unavailable("mlflow_unreachable", detail) from error

        return with_retries(get_once)

    def _failure(self, response: httpx.Response, file: str | None) -> Problem:
        status = response.status_code
        body = " ".join(response.read().decode(errors="replace").split())
        detail = (
            f"MLflow at {self.display_url} answered {status} for "
            f"`{file or response.url.path}`: {body[:300]}"
        )
        if status in _TEMPORARY_STATUSES:
            busy = Unavailable("mlflow_error", detail)
            if (seconds := response.headers.get("Retry-After", "")).isdecimal():
                busy.retry_after = int(seconds)
            elif status == httpx.codes.TOO_MANY_REQUESTS:
                busy.retry_after = _RATE_LIMIT_SECONDS
            return busy
        # A proxy that hides the route also answers 404, and so does MLflow for a deleted version.
        names_file = file and "RESOURCE_DOES_NOT_EXIST" in body and f"{file}'" in body
        return (MissingFile if names_file else Problem)("mlflow_error", detail)


def _tls_context() -> ssl.SSLContext:
    authority, identity = _variable("SERVER_CERT_PATH"), _variable("CLIENT_CERT_PATH")
    if _is_set("INSECURE_TLS") and authority:
        detail = f"Set either {_PREFIX}INSECURE_TLS or {_PREFIX}SERVER_CERT_PATH, not both."
        raise Invalid("invalid_setting", detail)
    try:
        if not authority:
            context = httpx.create_ssl_context(verify=not _is_set("INSECURE_TLS"))
        elif Path(authority).is_dir():
            context = ssl.create_default_context(capath=authority)
        else:
            context = ssl.create_default_context(cafile=authority)
        if identity:
            context.load_cert_chain(identity)
    except OSError as error:
        detail = f"Cannot use {_PREFIX}SERVER_CERT_PATH or {_PREFIX}CLIENT_CERT_PATH ({error})."
        raise Invalid("invalid_setting", detail) from None
    return context


def _variable(name: str) -> str:
    return os.environ.get(_PREFIX + name, "")


def _is_set(name: str) -> bool:
    return _variable(name).lower() in ("true", "1")
