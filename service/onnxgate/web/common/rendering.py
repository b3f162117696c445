"""Answer with a rendered template, or with a redirect."""

from http import HTTPStatus
from typing import Any
from uuid import uuid4

from flask import Response, g, request, url_for
from jinja2 import Environment, PackageLoader, StrictUndefined

from onnxgate import __version__
from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.companions import MAX_TEXT_BYTES
from onnxgate.domain.job_kinds import JOB_KINDS
from onnxgate.registry.publishing.pending_approvals import count_pending
from onnxgate.web.common import auth, cookies, urls
from onnxgate.web.common.deleted import is_deleted
from onnxgate.web.common.filters import FILTERS
from onnxgate.web.common.pictures import PICTURES


def render(template: str, status: int = HTTPStatus.OK, /, **values: Any) -> Response:
    actor = g.get("actor")
    healthy = status < HTTPStatus.INTERNAL_SERVER_ERROR
    html = _TEMPLATES.get_template(template).render(
        actor=actor,
        pending_count=count_pending(current_registry(), actor) if actor and healthy else 0,
        notice=cookies.take_notice(),
        **values,
    )
    return Response(html, status, {"Cache-Control": "no-store"}, mimetype="text/html")


def redirect(url: str, notice: str = "") -> Response:
    if notice:
        cookies.set_notice(notice)
    return Response(status=HTTPStatus.SEE_OTHER, headers={"Location": url})


_TEMPLATES = Environment(
    loader=PackageLoader("onnxgate.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= FILTERS | PICTURES
_TEMPLATES.globals.update(
    request=request,
    release=__version__,
    job_kinds=JOB_KINDS,
    max_text_bytes=MAX_TEXT_BYTES,
    is_deleted=is_deleted,
    url_for=url_for,
    model_url=urls.model_url,
    version_url=urls.version_url,
    compare_url=urls.compare_url,
    server_url=urls.server_url,
    page_urls=urls.page_urls,
    this_page=urls.this_page,
    csrf_token=auth.csrf_token,
    current_actor=current_actor,
    new_form_key=lambda: uuid4().hex,
)
