"""A version's graph in Netron, served from its package so that it needs no other host."""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from flask import Response, abort, request, send_from_directory, url_for
from markupsafe import Markup

from onnxgate.api.context import allow, current_actor, current_registry
from onnxgate.api.downloads import send_stored
from onnxgate.domain.artifacts import OUTLINE
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.registry.catalog import versions
from onnxgate.web.shell import page_blueprint, render
from onnxgate.web.visits import for_readers

blueprint = page_blueprint("graph")

_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "font-src 'self' data:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
)
_ASSETS = (".js", ".json", ".css", ".png", ".ico")
#: As release 0.0.0, and without a date, Netron sends no telemetry and never asks to be updated.
_SETTINGS = Markup(
    '<meta name="version" content="0.0.0">'
    '<meta name="identifier" content="{identifier}">'
    '<meta name="file" content="{file}">'
    '<script type="module" src="{script}"></script></head>'
)


@blueprint.get("/models/<name>/versions/<ref>/graph")
@for_readers
def graph(name: str, ref: str) -> Response:
    version = versions.get_version(current_registry(), current_actor(), name, ref)
    return render("graph.html", version=version)


@blueprint.get("/netron/")
@for_readers
def viewer() -> Response:
    """Netron looks for its code beside its page. With one page for all, browsers fetch it once."""
    name, ref = request.args["model"], request.args["version"]
    version = versions.get_version(current_registry(), current_actor(), name, ref)
    settings = _SETTINGS.format(
        identifier=GRAPH_FILE,
        file=f"outlines/{quote(version.model)}/{version.version}/{GRAPH_FILE}",
        script=url_for("static_pages.file", name="netron.js"),
    )
    response = Response(_blank_page().replace("</head>", settings, 1), mimetype="text/html")
    response.headers["Content-Security-Policy"] = _POLICY
    # Without this cookie Netron asks an outside service which country it is in.
    response.set_cookie("consent", "1", path=url_for(".viewer"), samesite="Lax")
    return response


@blueprint.get(f"/netron/outlines/<name>/<int:number>/{GRAPH_FILE}")
@for_readers
def outline(name: str, number: int) -> Response:
    stored = versions.find_artifact(current_registry(), current_actor(), name, number, OUTLINE)
    response = send_stored(stored)
    response.headers["Content-Encoding"] = "gzip"
    return response


@blueprint.get("/netron/<name>")
@allow("anyone")
def asset(name: str) -> Response:
    if not name.endswith(_ASSETS):
        abort(404)
    response = send_from_directory(_package(), name)
    response.headers["Content-Security-Policy"] = _POLICY  # a worker obeys its script's policy
    return response


def _package() -> Path:
    return Path(str(files("netron")))


@cache
def _blank_page() -> str:
    """Netron's page without its release's marks, or the script link that the policy forbids."""
    page = (_package() / "index.html").read_text(encoding="utf-8")
    return re.sub(r'<meta name="(?:version|date)"[^>]*>| href="javascript:[^"]*"', "", page)
