"""The graph viewer Netron, served from its package so that it needs no other host."""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path

from flask import Response, abort, send_from_directory, url_for
from markupsafe import Markup

from onnxgate.api.common.context import allow
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.web.common.pages import page_blueprint

blueprint = page_blueprint("netron")

_CSP = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "font-src 'self' data:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
)
_ASSET_SUFFIXES = (".js", ".json", ".css", ".png", ".ico")
#: As release 0.0.0, and without a date, Netron sends no telemetry and never asks to be updated.
_SETTINGS = Markup(
    '<meta name="version" content="0.0.0">'
    '<meta name="identifier" content="{identifier}">'
    '<meta name="file" content="{file}">'
    '<script type="module" src="{script}"></script></head>'
)


def viewer_page(model_file_url: str) -> Response:
    """Netron's page, set up to open this file."""
    settings = _SETTINGS.format(
        identifier=GRAPH_FILE,
        file=model_file_url,
        script=url_for("static_pages.file", name="netron.js"),
    )
    response = Response(_blank_page().replace("</head>", settings, 1), mimetype="text/html")
    response.headers["Content-Security-Policy"] = _CSP
    # Without this cookie Netron asks an outside service which country it is in.
    response.set_cookie("consent", "1", path=url_for("inspection_pages.viewer"), samesite="Lax")
    return response


@blueprint.get("/netron/<name>")
@allow("anyone")
def asset(name: str) -> Response:
    if not name.endswith(_ASSET_SUFFIXES):
        abort(404)
    response = send_from_directory(_package_folder(), name)
    response.headers["Content-Security-Policy"] = _CSP  # a worker obeys its script's policy
    return response


def _package_folder() -> Path:
    return Path(str(files("netron")))


@cache
def _blank_page() -> str:
    """Netron's page without its version, its date and a `javascript:` link that CSP blocks."""
    page = (_package_folder() / "index.html").read_text(encoding="utf-8")
    return re.sub(r'<meta name="(?:version|date)"[^>]*>| href="javascript:[^"]*"', "", page)
