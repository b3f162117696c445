"""The nodes that a step's `keep_nodes` and `keep_operators` select."""

from collections.abc import Sequence

from onnx import GraphProto, ModelProto, NodeProto

from onnxgate_workers.engine.graph.dataflow import needed_values
from onnxgate_workers.engine.graph.search import match_nodes, select_known
from onnxgate_workers.engine.graph.walk import (
    all_nodes,
    defined_names,
    graphs_within,
    nodes_in_order,
    subgraphs,
)


def kept_nodes(
    model: ModelProto, copy: GraphProto, patterns: Sequence[str], operators: Sequence[str] = ()
) -> list[NodeProto]:
    """The selected nodes in a copy of the model's graph, whose functions may be inlined.

    Keeping a node keeps all that is inside it: its subgraphs, or the function that it calls.
    """
    op_types = select_known("operator", operators, (node.op_type for node in all_nodes(model)))
    chosen = match_nodes(model.graph, patterns)
    chosen += [node for _, node in nodes_in_order(model.graph) if node.op_type in op_types]
    identities = {(node.name, *node.output) for node in chosen}
    functions = {(function.domain, function.name) for function in model.functions}
    calls = [node for node in chosen if (node.domain, node.op_type) in functions]
    kept = []
    for scope in graphs_within(copy):
        inlined = _inlined_values(scope, calls)
        for node in scope.node:
            is_chosen = node.op_type in op_types or (node.name, *node.output) in identities
            if is_chosen or not inlined.isdisjoint(node.output):
                kept.append(node)
                kept += [inner for body in subgraphs(node) for _, inner in nodes_in_order(body)]
    return kept


def _inlined_values(graph: GraphProto, calls: Sequence[NodeProto]) -> set[str]:
    """The values that lie between each call's inputs and its outputs."""
    values: set[str] = set()
    for call in calls:
        outputs = defined_names(graph).intersection(call.output)
        values |= needed_values(graph, outputs, given=call.input).difference(call.input)
    return values
