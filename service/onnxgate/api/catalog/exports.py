"""Stored exports to other formats."""

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.downloads import send_stored
from onnxgate.api.common.openapi import gives_file
from onnxgate.api.common.paths import VERSION
from onnxgate.domain.exports import PYTORCH, ExportView, archive_name
from onnxgate.domain.parts import GraphChoice
from onnxgate.registry.catalog import exports

blueprint = APIBlueprint("exports", __name__, tag="Exports")

_ZIP = "application/zip"


@blueprint.get(f"{VERSION}/exports/{PYTORCH}")
@blueprint.input(GraphChoice, location="query", arg_name="choice")
@blueprint.output(ExportView)
@allow("reader")
def get_pytorch_export(model: str, ref: str, choice: GraphChoice) -> ExportView:
    """Read the report of the newest export to PyTorch."""
    return exports.get_export(
        current_registry(), current_actor(), model, ref, PYTORCH, choice.graph
    )


@blueprint.get(f"{VERSION}/exports/{archive_name(PYTORCH)}")
@blueprint.input(GraphChoice, location="query", arg_name="choice")
@blueprint.doc(responses=gives_file(_ZIP))
@allow("reader")
def download_pytorch_export(model: str, ref: str, choice: GraphChoice) -> Response:
    """Download the newest export to PyTorch, if it passed and its report is not stale."""
    file = exports.find_archive(
        current_registry(), current_actor(), model, ref, PYTORCH, choice.graph
    )
    return send_stored(file, _ZIP)
