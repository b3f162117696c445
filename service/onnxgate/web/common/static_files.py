"""Style sheets, scripts and the logo."""

from pathlib import Path

from flask import Response, send_from_directory

from onnxgate.api.common.context import allow
from onnxgate.web.common.pages import page_blueprint

blueprint = page_blueprint("static")

_FOLDER = Path(__file__).parents[1] / "static"


@blueprint.get("/static/<name>")
@allow("anyone")
def file(name: str) -> Response:
    return send_from_directory(_FOLDER, name)
