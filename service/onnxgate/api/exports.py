"""Exports to other formats."""

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.context import allow, current_actor, current_registry
from onnxgate.api.description import gives_file
from onnxgate.api.downloads import send_stored
from onnxgate.api.jobs import accepted, retry_of
from onnxgate.api.versions import VERSION
from onnxgate.domain.exports import PYTORCH, ExportRequest, ExportView, archive_name
from onnxgate.domain.jobs import JobView
from onnxgate.registry.catalog import exports
from onnxgate.registry.jobs import submissions

blueprint = APIBlueprint("exports", __name__)

_ZIP = "application/zip"


@blueprint.post(f"{VERSION}/exports")
@blueprint.input(ExportRequest, arg_name="order")
@blueprint.output(JobView, status_code=202)
@allow("writer")
def export(model: str, ref: str, order: ExportRequest) -> tuple[JobView, dict[str, str]]:
    """Convert a version, and prove the result on the golden set."""
    registry, actor = current_registry(), current_actor()
    return accepted(submissions.export(registry, actor, model, ref, order, retry_of(order)))


@blueprint.get(f"{VERSION}/exports/{PYTORCH}")
@blueprint.output(ExportView)
@allow("reader")
def get_pytorch_export(model: str, ref: str) -> ExportView:
    """Read the report of the newest export to PyTorch."""
    return exports.get_export(current_registry(), current_actor(), model, ref, PYTORCH)


@blueprint.get(f"{VERSION}/exports/{archive_name(PYTORCH)}")
@blueprint.doc(responses=gives_file(_ZIP))
@allow("reader")
def download_pytorch_export(model: str, ref: str) -> Response:
    """Download the newest export to PyTorch, if it passed and its report is not stale."""
    file = exports.find_archive(current_registry(), current_actor(), model, ref, PYTORCH)
    return send_stored(file, _ZIP)
