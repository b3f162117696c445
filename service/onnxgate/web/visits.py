"""Who is at the browser, whether a form is theirs, and what to tell them on the next page.

Each browser holds one random secret in a cookie. Signing in swaps it for one that the database
knows by its digest. Forms carry a value derived from the secret, so no key has to be shared
between processes.
"""

import hmac
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar
from urllib.parse import quote, unquote

from flask import Response, g, request

from onnxgate.api.context import allow, current_registry
from onnxgate.api.guards import caller
from onnxgate.domain.errors import Forbidden
from onnxgate.registry.auth import sessions

P = ParamSpec("P")
AnswerT = TypeVar("AnswerT")

_SESSION_COOKIE = "onnxgate_session"
_NOTICE_COOKIE = "onnxgate_notice"


def for_readers(view: Callable[P, AnswerT]) -> Callable[P, AnswerT]:
    """Know the caller by their cookie. The use cases then ask for any further role."""

    @allow("anyone")
    @wraps(view)
    def guarded(*arguments: P.args, **names: P.kwargs) -> AnswerT:
        g.actor = caller(sessions.token_digest(current_registry(), browser_secret()))
        if request.method == "POST":
            require_own_form()
        return view(*arguments, **names)

    return guarded


def browser_secret() -> str:
    if not request.cookies.get(_SESSION_COOKIE) and "new_secret" not in g:
        replace_secret(sessions.new_secret())
    return str(g.get("new_secret") or request.cookies[_SESSION_COOKIE])


def replace_secret(secret: str) -> None:
    g.new_secret = secret


def form_token() -> str:
    return hmac.new(browser_secret().encode(errors="replace"), b"form", "sha256").hexdigest()


def require_own_form() -> None:
    # A page on another port or subdomain can plant cookies, but cannot forge this header.
    elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
    request.max_content_length = current_registry().settings.max_request_bytes
    sent = request.form.get("csrf", "").encode(errors="replace")
    if elsewhere or not hmac.compare_digest(sent, form_token().encode()):
        raise Forbidden(
            "foreign_form",
            "This form is from another site or an earlier session, so nothing was done. Load its "
            "page again, with cookies allowed.",
        )


def leave_notice(text: str) -> None:
    g.notice = text


def take_notice() -> str:
    if notice := unquote(request.cookies.get(_NOTICE_COOKIE, "")):
        g.notice = ""
    return notice


def write_cookies(response: Response) -> None:
    if "new_secret" in g:
        _set(response, _SESSION_COOKIE, g.new_secret, int(sessions.LIFETIME.total_seconds()))
    if "notice" in g:
        _set(response, _NOTICE_COOKIE, quote(g.notice), 60 if g.notice else 0)


def _set(response: Response, name: str, value: str, seconds: int) -> None:
    public_url = current_registry().settings.public_url or ""
    response.set_cookie(
        name,
        value,
        max_age=seconds,
        path=request.script_root or "/",
        secure=request.is_secure or public_url.startswith("https:"),
        httponly=True,
        samesite="Lax",
    )
