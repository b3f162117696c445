"""Download a golden revision, or the input of a probe, from the browser."""

from flask import Response, request

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.api.common.downloads import send_stored
from onnxgate.registry.catalog import goldens
from onnxgate.web.common.auth import authenticated
from onnxgate.web.common.pages import page_blueprint

blueprint = page_blueprint("golden")


@blueprint.get("/models/<name>/goldens/<revision>/goldens.zip")
@authenticated
def download(name: str, revision: str) -> Response:
    _, stored = goldens.get_goldens(current_registry(), current_actor(), name, revision)
    return send_stored(stored, "application/zip")


@blueprint.get("/models/<name>/versions/<int:number>/probes/<probe>.zip")
@authenticated
def probe(name: str, number: int, probe: str) -> Response:
    args = (current_registry(), current_actor(), name, str(number))
    stored = goldens.find_probe(*args, probe, request.args.get("graph"))
    return send_stored(stored, "application/zip")
