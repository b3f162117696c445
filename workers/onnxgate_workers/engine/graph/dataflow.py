"""Which values of a graph depend on which."""

from collections.abc import Collection, Iterable

from onnx import GraphProto

from onnxgate_workers.engine.graph.walk import (
    all_names,
    defined_names,
    graphs_within,
    names_read,
    subgraphs,
)


def producer_index(graph: GraphProto, name: str) -> int | None:
    """The position of the node that produces a value."""
    return next((index for index, node in enumerate(graph.node) if name in node.output), None)


def values_read(graph: GraphProto) -> set[str]:
    """What the graph's nodes and outputs need."""
    read = {name for node in graph.node for name in names_read(node)}
    return read | {value.name for value in graph.output}


def downstream(graph: GraphProto, names: Iterable[str]) -> set[str]:
    """The values, and all that may depend on them in a sorted graph, whole subgraphs included."""
    reached = set(names)
    for node in graph.node:
        inner = {name for subgraph in subgraphs(node) for name in all_names(subgraph)}
        if not reached.isdisjoint(node.input) or not reached.isdisjoint(inner):
            reached.update(node.output)
            for subgraph in subgraphs(node):
                reached.update(*map(defined_names, graphs_within(subgraph)))
            reached.discard("")
    return reached


def needed_values(
    graph: GraphProto, wanted: Iterable[str], given: Collection[str] = ()
) -> set[str]:
    """The wanted values and all that they are computed from, back to the given ones."""
    producers = {name: node for node in graph.node for name in node.output}
    needed = set(wanted)
    pending = list(needed)
    while pending:
        name = pending.pop()
        if name in producers and name not in given:
            new = set(names_read(producers[name])) - needed
            needed |= new
            pending += new
    return needed
