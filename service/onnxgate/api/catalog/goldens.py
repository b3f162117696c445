"""Stored golden revisions."""

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.downloads import send_stored
from onnxgate.api.common.openapi import gives_file
from onnxgate.domain.goldens import GoldenView
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.parts import GraphChoice
from onnxgate.registry.catalog import goldens

blueprint = APIBlueprint("goldens", __name__, tag="Goldens")


@blueprint.get("/models/<model>/goldens")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[GoldenView])
@allow("reader")
def list_goldens(model: str, page: PageRequest) -> Page[GoldenView]:
    """List the golden revisions, newest first."""
    return goldens.list_goldens(current_registry(), current_actor(), model, page)


@blueprint.get("/models/<model>/goldens/<revision>")
@blueprint.input(GraphChoice, location="query", arg_name="choice")
@blueprint.output(GoldenView)
@allow("reader")
def get_goldens(model: str, revision: str, choice: GraphChoice) -> GoldenView:
    """Read a golden revision, by number or `latest`."""
    view, _ = goldens.get_goldens(
        current_registry(), current_actor(), model, revision, choice.graph
    )
    return view


@blueprint.get("/models/<model>/goldens/<revision>/goldens.zip")
@blueprint.input(GraphChoice, location="query", arg_name="choice")
@blueprint.doc(responses=gives_file("application/zip"))
@allow("reader")
def download_goldens(model: str, revision: str, choice: GraphChoice) -> Response:
    """Download a revision as a zip of ONNX test data, which can be uploaded again."""
    _, file = goldens.get_goldens(
        current_registry(), current_actor(), model, revision, choice.graph
    )
    return send_stored(file, "application/zip")


@blueprint.get("/models/<model>/versions/<ref>/probes/<probe>.zip")
@blueprint.input(GraphChoice, location="query", arg_name="choice")
@blueprint.doc(responses=gives_file("application/zip"))
@allow("reader")
def download_probe(model: str, ref: str, probe: str, choice: GraphChoice) -> Response:
    """Download the input of a finding against this control, as a file of goldens."""
    file = goldens.find_probe(current_registry(), current_actor(), model, ref, probe, choice.graph)
    return send_stored(file, "application/zip")
