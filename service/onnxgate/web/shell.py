"""What all pages share: templates, headers, reading the query, and errors as HTML."""

from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from apiflask import APIBlueprint
from flask import Response, g, request, url_for
from jinja2 import Environment, PackageLoader, StrictUndefined

from onnxgate import __version__
from onnxgate.api.context import current_registry
from onnxgate.api.errors import as_problem
from onnxgate.domain.base import Document
from onnxgate.domain.documents import validate
from onnxgate.domain.errors import Unauthorized
from onnxgate.domain.paging import PageRequest
from onnxgate.domain.reports import blocking
from onnxgate.registry.publishing.pending_approvals import count_pending
from onnxgate.web import visits, wording
from onnxgate.web.pictures.gauges import gauges

DocumentT = TypeVar("DocumentT", bound=Document)

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def page_blueprint(name: str) -> APIBlueprint:
    """Its endpoints are named `NAME_pages.VIEW`, apart from the API's."""
    blueprint = APIBlueprint(f"{name}_pages", __name__, enable_openapi=False)
    blueprint.register_error_handler(Exception, error_page)
    blueprint.after_request(finish)
    return blueprint


def render(template: str, status: int = HTTPStatus.OK, /, **values: Any) -> Response:
    actor = g.get("actor")
    healthy = status < HTTPStatus.INTERNAL_SERVER_ERROR
    html = _TEMPLATES.get_template(template).render(
        actor=actor,
        awaiting=count_pending(current_registry(), actor) if actor and healthy else 0,
        notice=visits.take_notice(),
        **values,
    )
    return Response(html, status, {"Cache-Control": "no-store"}, mimetype="text/html")


def go_to(url: str, notice: str = "") -> Response:
    if notice:
        visits.leave_notice(notice)
    return Response(status=HTTPStatus.SEE_OTHER, headers={"Location": url})


def from_query(kind: type[DocumentT]) -> DocumentT:
    """A form sends its empty fields too, and a link may have gathered keys of others."""
    given = {key: text for key, text in request.args.items() if text and key in kind.model_fields}
    return validate(kind, given, "the query")


def paging(key: str, limit: int = 50) -> PageRequest:
    """For pages that hold several lists, each with its cursor under its own key."""
    cursor = request.args.get(key) or None
    return validate(PageRequest, {"limit": limit, "cursor": cursor}, "the query")


def error_page(error: Exception) -> Response:
    problem = as_problem(error)
    if isinstance(problem, Unauthorized):
        notice = problem.detail if problem.code == "token_ended" else ""
        return go_to(url_for("session_pages.sign_in", next=_way_back()), notice)
    title = HTTPStatus(problem.status).phrase
    response = render("error.html", problem.status, problem=problem, title=title)
    if allowed := getattr(error, "valid_methods", None):
        response.headers["Allow"] = ", ".join(allowed)
    return response


def finish(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    response.headers["Referrer-Policy"] = "same-origin"
    visits.write_cookies(response)
    return response


def model_url(model: str) -> str:
    return url_for("model_pages.model", name=model)


def version_url(model: str, ref: int | str) -> str:
    return url_for("version_pages.version", name=model, ref=ref)


def _compare_url(model: str, old: int | str, new: int | str) -> str:
    return url_for("version_pages.compare", name=model, old=old, new=new)


def _server_url() -> str:
    return (current_registry().settings.public_url or request.url_root).rstrip("/")


def _this_page(**changes: str | None) -> str:
    query = {key: text for key, text in {**request.args.to_dict(), **changes}.items() if text}
    return quote(request.script_root + request.path) + (f"?{urlencode(query)}" if query else "")


def _way_back() -> str | None:
    has_a_page = request.url_rule and "GET" in (request.url_rule.methods or ())
    return _this_page() if has_a_page else None


_TEMPLATES = Environment(
    loader=PackageLoader("onnxgate.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= wording.FILTERS | {"blocking": blocking, "gauges": gauges}
_TEMPLATES.globals.update(
    request=request,
    release=__version__,
    url_for=url_for,
    model_url=model_url,
    version_url=version_url,
    compare_url=_compare_url,
    server_url=_server_url,
    this_page=_this_page,
    form_token=visits.form_token,
)
