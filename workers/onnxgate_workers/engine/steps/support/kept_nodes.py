"""The nodes that a step's `keep_nodes` and `keep_operators` select."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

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
    copies = chain.from_iterable(nodes_in_copy(model, copy, chosen))
    # An operator may also be one inside a function.
    typed = (node for _, node in nodes_in_order(copy) if node.op_type in op_types)
    return _with_inner_nodes([*copies, *typed])


def nodes_in_copy(
    model: ModelProto, copy: GraphProto, nodes: Sequence[NodeProto]
) -> list[list[NodeProto]]:
    """What stands for each of a model's nodes in the copy: itself, or its function's nodes."""
    functions = {(function.domain, function.name) for function in model.functions}
    by_identity = defaultdict(list)
    for _, node in nodes_in_order(copy):
        by_identity[node.name, *node.output].append(node)
    return [
        _inlined(copy, node)
        if (node.domain, node.op_type) in functions
        else by_identity[node.name, *node.output]
        for node in nodes
    ]


def _inlined(copy: GraphProto, call: NodeProto) -> list[NodeProto]:
    """The nodes that lie between a call's inputs and its outputs, with those in their subgraphs."""
    found: list[NodeProto] = []
    for graph in graphs_within(copy):
        outputs = defined_names(graph).intersection(call.output)
        values = needed_values(graph, outputs, given=call.input).difference(call.input)
        found += (node for node in graph.node if not values.isdisjoint(node.output))
    return _with_inner_nodes(found)


def _with_inner_nodes(nodes: list[NodeProto]) -> list[NodeProto]:
    bodies = (body for node in nodes for body in subgraphs(node))
    return nodes + [inner for body in bodies for _, inner in nodes_in_order(body)]
