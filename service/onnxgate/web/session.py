"""Signing in with a token, and out again."""

import re
from http import HTTPStatus

from flask import Response, request, url_for

from onnxgate.api.context import allow, current_registry
from onnxgate.domain.errors import Unauthorized
from onnxgate.registry.auth import sessions, tokens
from onnxgate.web import visits
from onnxgate.web.shell import go_to, page_blueprint, render

blueprint = page_blueprint("session")

#: Browsers take `//host` and `/\host` for other sites, and drop white space before they look.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@blueprint.route("/sign-in", methods=["GET", "POST"])
@allow("anyone")
def sign_in() -> Response:
    registry = current_registry()
    wanted = request.args.get("next", "")
    onward = wanted if _OWN_PATH.fullmatch(wanted) else url_for("model_pages.index")
    if not tokens.tokens_are_on(registry):
        return go_to(onward)
    if request.method != "POST":
        return render("sign_in.html", problem=None)
    visits.require_own_form()
    try:
        secret = sessions.start_session(registry, request.form.get("token", "").strip())
    except Unauthorized as problem:
        return render("sign_in.html", HTTPStatus.FORBIDDEN, problem=problem)
    sessions.end_session(registry, visits.browser_secret())
    visits.replace_secret(secret)
    return go_to(onward)


@blueprint.post("/sign-out")
@visits.for_readers
def sign_out() -> Response:
    sessions.end_session(current_registry(), visits.browser_secret())
    visits.replace_secret(sessions.new_secret())
    return go_to(url_for(".sign_in"), "You are signed out.")
