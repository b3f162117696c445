"""The blueprint of a group of pages: security headers, cookies, and errors as HTML."""

from http import HTTPStatus

from apiflask import APIBlueprint
from flask import Response, request, url_for
from werkzeug.exceptions import MethodNotAllowed, NotFound

from onnxgate.api.common.errors import as_problem
from onnxgate.domain.errors import Unauthorized
from onnxgate.web.common import cookies
from onnxgate.web.common.rendering import redirect, render
from onnxgate.web.common.urls import this_page

_CSP = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
#: After these errors, the model in the URL is still worth linking to.
_WITHIN_A_MODEL = {"alias_not_found", "version_not_found", "not_published", "role_required"}


def page_blueprint(name: str) -> APIBlueprint:
    """Its endpoints are named `NAME_pages.VIEW`, so that they cannot clash with the API's."""
    blueprint = APIBlueprint(f"{name}_pages", __name__, enable_openapi=False)
    blueprint.register_error_handler(Exception, _error_page)
    blueprint.after_request(_add_headers)
    return blueprint


def unknown_page() -> Response | None:
    """A request that matches no route belongs to no blueprint, and would get the API's error."""
    error = request.routing_exception
    if isinstance(error, NotFound | MethodNotAllowed) and request.path.split("/")[1] != "api":
        return _add_headers(_error_page(error))
    return None


def _error_page(error: Exception) -> Response:
    problem = as_problem(error)
    if isinstance(problem, Unauthorized):
        notice = problem.detail if problem.code == "token_ended" else ""
        return redirect(url_for("auth_pages.sign_in", next=_url_after_sign_in()), notice)
    title = HTTPStatus(problem.status).phrase
    model = (request.view_args or {}).get("name") if problem.code in _WITHIN_A_MODEL else None
    response = render(
        "common/error.html", problem.status, problem=problem, title=title, model=model
    )
    if allowed := getattr(error, "valid_methods", None):
        response.headers["Allow"] = ", ".join(allowed)
    return response


def _add_headers(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", _CSP)
    response.headers["Referrer-Policy"] = "same-origin"
    cookies.write_cookies(response)
    return response


def _url_after_sign_in() -> str | None:
    allows_get = request.url_rule and "GET" in (request.url_rule.methods or ())
    return this_page() if allows_get else None
