"""Insert, remove and reconnect nodes in place."""

from collections.abc import Callable, Iterable, MutableSequence
from typing import TypeVar

from onnx import GraphProto, NodeProto

from onnxgate_workers.engine.graph.walk import defined_names, subgraphs

T = TypeVar("T")


def replace_name(names: MutableSequence[str], old: str, new: str) -> None:
    for index, name in enumerate(names):
        if name == old:
            names[index] = new


def rewire(nodes: Iterable[NodeProto], old: str, new: str) -> None:
    """Make the nodes, and their subgraphs, read `new` where they read `old`."""
    for node in nodes:
        replace_name(node.input, old, new)
        for subgraph in subgraphs(node):
            if old not in defined_names(subgraph):
                rewire(subgraph.node, old, new)
                for output in subgraph.output:
                    if output.name == old:
                        output.name = new


def insert_nodes(graph: GraphProto, index: int, nodes: Iterable[NodeProto]) -> None:
    for offset, node in enumerate(nodes):
        graph.node.insert(index + offset, node)


def remove_where(items: MutableSequence[T], unwanted: Callable[[T], bool]) -> int:
    """Remove entries of a repeated field without copying the rest. Return their number."""
    held = list(items)  # keeps each wrapper alive, and so its id
    removed = {id(item) for item in held if unwanted(item)}
    if removed:
        items.sort(key=lambda item: id(item) in removed)  # type: ignore[attr-defined]
        del items[-len(removed) :]
    return len(removed)
