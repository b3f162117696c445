"""Topological order, and the faults that leave a graph without one."""

import heapq
from collections import Counter
from collections.abc import Iterator, MutableSequence, Sequence

from onnx import ModelProto, NodeProto

from onnxgate.domain.errors import StepRefused, quoted
from onnxgate_workers.engine.graph.walk import all_graphs, free_names, initializer_names, names_read


def sort_model(model: ModelProto) -> None:
    """Sort the nodes of every graph topologically. A sorted graph is left as it is."""
    for graph in list(all_graphs(model)):
        _sort_nodes(graph.node)
    for function in model.functions:
        _sort_nodes(function.node)


def structural_faults(model: ModelProto) -> Iterator[str]:
    """Yield duplicate definitions, cycles and undefined values, which runtimes report poorly."""
    for graph in all_graphs(model):
        given = {value.name for value in graph.input} | initializer_names(graph)
        writers = Counter([*given, *(name for node in graph.node for name in node.output if name)])
        if repeated := [name for name, count in writers.items() if count > 1]:
            yield f"More than one node or input defines {quoted(repeated)}."
            continue
        try:
            _complete_order(graph.node)
        except StepRefused as cycle:
            yield cycle.detail
    if undefined := free_names(model.graph):
        yield f"Nothing defines {quoted(undefined)}, which the graph reads."


def topological_order(nodes: Sequence[NodeProto]) -> list[int]:
    """The nodes' positions, producers first. Nodes in or after a cycle are left out.

    This is Kahn's algorithm. It always takes the earliest ready node, so sorted nodes stay sorted.
    """
    waiting_for = _dependencies(nodes)
    consumers: list[list[int]] = [[] for _ in nodes]
    for index, producers in enumerate(waiting_for):
        for producer in producers:
            consumers[producer].append(index)

    ready = [index for index, producers in enumerate(waiting_for) if not producers]
    order = []
    while ready:
        order.append(done := heapq.heappop(ready))
        for consumer in consumers[done]:
            waiting_for[consumer].discard(done)
            if not waiting_for[consumer]:
                heapq.heappush(ready, consumer)
    return order


def _sort_nodes(nodes: MutableSequence[NodeProto]) -> None:
    order = _complete_order(nodes)
    if order != list(range(len(nodes))):
        held = list(nodes)  # keeps each wrapper alive, and so its id
        rank = {id(held[index]): place for place, index in enumerate(order)}
        nodes.sort(key=lambda node: rank[id(node)])  # type: ignore[attr-defined]


def _complete_order(nodes: Sequence[NodeProto]) -> list[int]:
    order = topological_order(nodes)
    if len(order) < len(nodes):
        placed = set(order)
        cycle = _find_cycle([producers - placed for producers in _dependencies(nodes)])
        names = [name for index in cycle for name in nodes[index].output]
        raise StepRefused(f"The graph has a cycle: {quoted(names)} depend on each other.")
    return order


def _dependencies(nodes: Sequence[NodeProto]) -> list[set[int]]:
    """For each node, the positions of the nodes whose outputs it reads."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    return [{producers[name] for name in names_read(node) if name in producers} for node in nodes]


def _find_cycle(waiting_for: Sequence[set[int]]) -> list[int]:
    index = next(index for index, producers in enumerate(waiting_for) if producers)
    path: dict[int, int] = {}
    while index not in path:
        path[index] = len(path)
        index = min(waiting_for[index])
    return list(path)[path[index] :]
