"""List, read and describe versions, and download their files."""

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.downloads import send_stored
from onnxgate.api.common.openapi import gives_file
from onnxgate.api.common.paths import VERSION
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.versions import VersionChanges, VersionView
from onnxgate.registry.catalog import versions

blueprint = APIBlueprint("versions", __name__, tag="Versions")


@blueprint.get("/models/<model>/versions")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[VersionView])
@allow("consumer")
def list_versions(model: str, page: PageRequest) -> Page[VersionView]:
    """List a model's history, newest first."""
    return versions.list_versions(current_registry(), current_actor(), model, page)


@blueprint.get(VERSION)
@blueprint.output(VersionView)
@allow("consumer")
def get_version(model: str, ref: str) -> VersionView:
    """Read a version, by number, alias or `latest`."""
    return versions.get_version(current_registry(), current_actor(), model, ref)


@blueprint.patch(VERSION)
@blueprint.input(VersionChanges, arg_name="changes")
@blueprint.output(VersionView)
@allow("writer")
def update_version(model: str, ref: str, changes: VersionChanges) -> VersionView:
    """Describe and tag a version, or attach metrics to it."""
    return versions.update_version(current_registry(), current_actor(), model, ref, changes)


@blueprint.get(f"{VERSION}/files/<path:path>")
@blueprint.doc(responses=gives_file())
@allow("consumer")
def download_file(model: str, ref: str, path: str) -> Response:
    """Download a file. A lone graph is always `model.onnx`."""
    return send_stored(versions.find_file(current_registry(), current_actor(), model, ref, path))
