"""The browser's two cookies: its secret, and a notice to show on the next page."""

from urllib.parse import quote, unquote

from flask import Response, g, request

from onnxgate.api.common.context import current_registry
from onnxgate.registry.auth import sessions

_SESSION_COOKIE = "onnxgate_session"
_NOTICE_COOKIE = "onnxgate_notice"


def browser_secret() -> str:
    if not request.cookies.get(_SESSION_COOKIE) and "new_secret" not in g:
        replace_secret(sessions.new_secret())
    return str(g.get("new_secret") or request.cookies[_SESSION_COOKIE])


def replace_secret(secret: str) -> None:
    g.new_secret = secret


def set_notice(text: str) -> None:
    g.notice = text


def take_notice() -> str:
    if notice := unquote(request.cookies.get(_NOTICE_COOKIE, "")):
        g.notice = ""
    return notice


def write_cookies(response: Response) -> None:
    if "new_secret" in g:
        _set_cookie(response, _SESSION_COOKIE, g.new_secret, int(sessions.LIFETIME.total_seconds()))
    if "notice" in g:
        _set_cookie(response, _NOTICE_COOKIE, quote(g.notice), 60 if g.notice else 0)


def _set_cookie(response: Response, name: str, value: str, seconds: int) -> None:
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
