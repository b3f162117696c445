"""A published version as the folder that MLflow loads, at `<model>/<number>`."""

import posixpath

from flask import Blueprint, Response, request

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.downloads import OCTET_STREAM, set_file_name
from onnxgate.api.mlflow.search import Entity
from onnxgate.domain.errors import Conflict, NotFound
from onnxgate.domain.formats.mlflow import MLMODEL, mlmodel
from onnxgate.registry.publishing import serving

blueprint = Blueprint("artifacts", __name__, url_prefix="/mlflow-artifacts")


@blueprint.get("/artifacts")
@allow("consumer")
def list_folder() -> Entity:
    """A file lists as empty, which is how clients tell it from a folder."""
    model, ref, folder = _split(request.args.get("path", ""))
    version, files = serving.published_files(current_registry(), current_actor(), model, ref)
    if any(file.path.split("/")[0] == MLMODEL for file in files):
        raise Conflict(
            "not_for_mlflow", f"The version's external data is named `{MLMODEL}`. Rename that."
        )
    sizes = {file.path: file.size for file in files} | {MLMODEL: len(mlmodel(version))}
    prefix = f"{folder}/" if folder else ""
    entries: dict[str, Entity] = {}
    for path in sorted(path for path in sizes if path.startswith(prefix)):
        name, deeper, _ = path.removeprefix(prefix).partition("/")
        size = {} if deeper else {"file_size": sizes[path]}
        entries[name] = {"path": name, "is_dir": bool(deeper), **size}
    return {"files": list(entries.values())}


@blueprint.get("/artifacts/<path:location>")
@allow("consumer")
def download(location: str) -> Response:
    model, ref, path = _split(location)
    registry, actor = current_registry(), current_actor()
    if path == MLMODEL:
        version = serving.get_servable(registry, actor, model, ref)
        return Response(mlmodel(version), mimetype=OCTET_STREAM)
    if (file := serving.published_files_by_path(registry, actor, model, ref).get(path)) is None:
        raise NotFound("file_not_found", f"Version {ref} of `{model}` has no file `{path}`.")
    response = Response(serving.verified_blocks(registry, file), mimetype=OCTET_STREAM)
    response.content_length = file.size
    set_file_name(response, posixpath.basename(path))
    return response


def _split(location: str) -> tuple[str, str, str]:
    model, _, rest = location.strip("/").partition("/")
    ref, _, path = rest.partition("/")
    if not ref:
        raise NotFound("file_not_found", f"`{location}` does not start with MODEL/VERSION.")
    return model, ref, path
