"""Authenticate a request and check its role, before its route runs or its body is read."""

from urllib.parse import urlsplit

from flask import Flask, current_app, g, request

from onnxgate.api.common.context import access_of, current_registry
from onnxgate.domain.auth import Actor, is_loopback
from onnxgate.domain.errors import Forbidden
from onnxgate.registry.auth import tokens


def install(app: Flask) -> None:
    app.before_request(_authorize)


def authenticate(digest: str | None) -> Actor:
    """The owner of the token with this digest. A server without tokens serves only loopback."""
    actor = tokens.authenticate_digest(current_registry(), digest)
    if actor.anonymous:
        _require_same_machine()
    return actor


def _authorize() -> None:
    if request.endpoint is None:
        return  # routing has failed, and Flask raises its error next
    access = access_of(current_app.view_functions[request.endpoint])
    if access is None:
        raise Forbidden("no_access_rule", "This route does not say who may call it.")
    if access != "anyone":
        g.actor = authenticate(_bearer_digest())
        g.actor.require(access, (request.view_args or {}).get("model"))


def _bearer_digest() -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return tokens.digest_of(secret.strip()) if scheme.lower() == "bearer" else None


def _require_same_machine() -> None:
    """Refuse other machines, and web pages that try to reach the server through a browser."""
    fix = "A server with no tokens answers only on loopback. Create a token to allow other hosts."
    host = request.headers.get("Host", "")
    if not is_loopback(request.remote_addr or "") or not is_loopback(_host_name(f"//{host}")):
        raise Forbidden("foreign_host", f"The request is for, or from, another host. {fix}")
    origin = request.headers.get("Origin")
    if origin is not None and origin.partition("://")[2] != host:
        raise Forbidden("foreign_origin", f"The request comes from a page of another site. {fix}")


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
