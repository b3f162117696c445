"""Signing in with a token, and out again."""

import re
from http import HTTPStatus

from flask import Response, request, url_for

from onnxgate.api.common.context import allow, current_registry
from onnxgate.domain.errors import Forbidden, Unauthorized
from onnxgate.registry.auth import sessions, tokens
from onnxgate.web.common import cookies
from onnxgate.web.common.auth import open_to_consumers, require_csrf_token, signed_in_actor
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.rendering import redirect, render

blueprint = page_blueprint("auth")

#: Browsers take `//host` and `/\host` for other sites, and strip white space before they parse.
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-~]*")


@blueprint.route("/sign-in", methods=["GET", "POST"])
@allow("anyone")
def sign_in() -> Response:
    registry = current_registry()
    requested = request.args.get("next", "")
    next_url = requested if _LOCAL_PATH.fullmatch(requested) else url_for("model_pages.index")
    if not tokens.tokens_are_on(registry):
        return redirect(next_url)
    if request.method != "POST":
        return _if_signed_in(next_url) or render("auth/sign_in.html", problem=None)
    try:
        require_csrf_token()
        secret = sessions.start_session(registry, request.form.get("token", "").strip())
    except (Unauthorized, Forbidden) as problem:
        # Another tab, or the first of two clicks, may have signed in since this form was loaded.
        if isinstance(problem, Forbidden) and (onward := _if_signed_in(next_url)):
            return onward
        return render("auth/sign_in.html", HTTPStatus.FORBIDDEN, problem=problem)
    sessions.end_session(registry, cookies.browser_secret())
    cookies.replace_secret(secret)
    return redirect(next_url)


@blueprint.post("/sign-out")
@open_to_consumers
def sign_out() -> Response:
    sessions.end_session(current_registry(), cookies.browser_secret())
    cookies.replace_secret(sessions.new_secret())
    return redirect(url_for(".sign_in"), "You are signed out.")


def _if_signed_in(next_url: str) -> Response | None:
    try:
        return redirect(next_url, f"You are signed in as `{signed_in_actor().name}`.")
    except Unauthorized:
        return None
