"""What every request passes before its route runs, and before its body is read."""

from urllib.parse import urlsplit

from flask import Flask, Response, current_app, g, request

from onnxgate.api.context import access_of, current_registry
from onnxgate.domain.auth import Actor, is_loopback
from onnxgate.domain.errors import Forbidden, Malformed
from onnxgate.registry.auth import tokens


def install(app: Flask) -> None:
    app.before_request(_guard)
    app.after_request(_harden)


def caller(digest: str | None) -> Actor:
    """Who holds the token with this digest. An open server answers only its own machine."""
    actor = tokens.authenticate_digest(current_registry(), digest)
    if actor.anonymous:
        _require_same_machine()
    return actor


def _guard() -> None:
    if connection := request.environ.get("gunicorn.socket"):
        connection.settimeout(current_registry().settings.read_timeout_seconds)
    if "\0" in request.path or b"%00" in request.query_string or b"\0" in request.query_string:
        raise Malformed("malformed_url", "The URL holds a NUL character.")
    if request.endpoint is None:
        return  # routing has failed, and will say how
    access = access_of(current_app.view_functions[request.endpoint])
    if access is None:
        raise Forbidden("no_access_rule", "This route does not say who may call it.")
    if access != "anyone":
        g.actor = caller(_bearer_digest())
        g.actor.require(access, (request.view_args or {}).get("model"))


def _bearer_digest() -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return tokens.digest_of(secret.strip()) if scheme.lower() == "bearer" else None


def _require_same_machine() -> None:
    """Keeps out other machines, and web pages that try to reach the server through a browser."""
    cure = "A server with no tokens answers only on loopback. Make a token to open it further."
    host = request.headers.get("Host", "")
    if not is_loopback(request.remote_addr or "") or not is_loopback(_host_name(f"//{host}")):
        raise Forbidden("foreign_host", f"The request is for, or from, another host. {cure}")
    origin = request.headers.get("Origin")
    if origin is not None and origin.partition("://")[2] != host:
        raise Forbidden("foreign_origin", f"The request comes from a page elsewhere. {cure}")


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _harden(response: Response) -> Response:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers.setdefault("Cache-Control", "no-cache")
    return response
