"""A version's structure, and the differences between two versions."""

from apiflask import APIBlueprint

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.paths import VERSION
from onnxgate.domain.inspection.changes import Diff, DiffRequest
from onnxgate.domain.inspection.listing import GraphSearch, GraphView
from onnxgate.registry.catalog import inspection

blueprint = APIBlueprint("inspection", __name__, tag="Inspection")


@blueprint.get(f"{VERSION}/graph")
@blueprint.input(GraphSearch, location="query", arg_name="search")
@blueprint.output(GraphView)
@allow("reader")
def get_graph(model: str, ref: str, search: GraphSearch) -> GraphView:
    """Read a version's structure, with one page each of its nodes, values and initializers."""
    return inspection.graph(current_registry(), current_actor(), model, ref, search)


@blueprint.get(f"{VERSION}/diff/<other>")
@blueprint.input(DiffRequest, location="query", arg_name="options")
@blueprint.output(Diff)
@allow("reader")
def get_diff(model: str, ref: str, other: str, options: DiffRequest) -> Diff:
    """List the changes from version `ref` to version `other`."""
    return inspection.diff(current_registry(), current_actor(), model, ref, other, **dict(options))
