"""Signing in with a token, and out again."""

import re
from http import HTTPStatus

from flask import Response, request, url_for

from onnxgate.api.common.context import allow, current_registry
from onnxgate.domain.errors import Forbidden, Unauthorized
from onnxgate.registry.auth import sessions, tokens
from onnxgate.web.common import cookies
from onnxgate.web.common.auth import authenticated, require_csrf_token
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
        return render("auth/sign_in.html", problem=None)
    require_csrf_token()
    try:
        secret = sessions.start_session(registry, request.form.get("token", "").strip())
    except (Unauthorized, Forbidden) as problem:
        return render("auth/sign_in.html", HTTPStatus.FORBIDDEN, problem=problem)
    sessions.end_session(registry, cookies.browser_secret())
    cookies.replace_secret(secret)
    return redirect(next_url)


@blueprint.post("/sign-out")
@authenticated
def sign_out() -> Response:
    sessions.end_session(current_registry(), cookies.browser_secret())
    cookies.replace_secret(sessions.new_secret())
    return redirect(url_for(".sign_in"), "You are signed out.")
