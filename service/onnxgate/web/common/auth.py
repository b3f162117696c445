"""Authenticate a browser by its cookie, and protect forms against CSRF.

Each browser holds one random secret in a cookie. Signing in replaces it with one whose digest is
in the database. Forms carry a token derived from the secret, so no key has to be shared between
processes.
"""

import hmac
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from flask import g, request

from onnxgate.api.common.auth import authenticate
from onnxgate.api.common.context import allow, current_registry
from onnxgate.domain.auth import Actor, Role
from onnxgate.domain.errors import Forbidden
from onnxgate.registry.auth import sessions
from onnxgate.web.common.cookies import browser_secret

P = ParamSpec("P")
ResponseT = TypeVar("ResponseT")


def authenticated(view: Callable[P, ResponseT]) -> Callable[P, ResponseT]:
    """Identify a reader by their cookie. The use cases check for any higher role."""
    return _guarded(view, "reader")


def open_to_consumers(view: Callable[P, ResponseT]) -> Callable[P, ResponseT]:
    """The same, for a page that shows a consumer only what is published."""
    return _guarded(view, "consumer")


def signed_in_actor() -> Actor:
    return authenticate(sessions.token_digest(current_registry(), browser_secret()))


def _guarded(view: Callable[P, ResponseT], role: Role) -> Callable[P, ResponseT]:
    @allow("anyone")
    @wraps(view)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> ResponseT:
        g.actor = signed_in_actor()
        g.actor.require(role)
        if request.method == "POST":
            require_csrf_token()
        return view(*args, **kwargs)

    return guarded


def csrf_token() -> str:
    return hmac.new(browser_secret().encode(errors="replace"), b"form", "sha256").hexdigest()


def require_csrf_token() -> None:
    # A page on another port or subdomain can plant cookies, but cannot forge this header.
    cross_site = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
    request.max_content_length = current_registry().settings.max_request_bytes
    sent = request.form.get("csrf", "").encode(errors="replace")
    if cross_site or not hmac.compare_digest(sent, csrf_token().encode()):
        raise Forbidden(
            "foreign_form",
            "This form is from another site or an earlier session, so nothing was done. Load its "
            "page again, with cookies allowed.",
        )
