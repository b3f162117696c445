"""Topological order, and the faults that leave a graph without one."""

import heapq
from collections import Counter
from collections.abc import Iterator, MutableSequence, Sequence

from onnx import ModelProto, NodeProto

from onnxgate.domain.errors import StepRefused, quoted
from onnxgate_workers.engine.graph.walk import all_graphs, free_names, initializer_names, names_read


def sort_model(model: ModelProto) -> None:
    """Order every graph so that each value is made before it is read. A sorted one is untouched."""
    for graph in list(all_graphs(model)):
        _sort_nodes(graph.node)
    for function in model.functions:
        _sort_nodes(function.node)


def structural_faults(model: ModelProto) -> Iterator[str]:
    """Yield what makes the graph meaningless, which the runtime's messages don't name."""
    for graph in all_graphs(model):
        given = {value.name for value in graph.input} | initializer_names(graph)
        writers = Counter([*given, *(name for node in graph.node for name in node.output if name)])
        if repeated := [name for name, count in writers.items() if count > 1]:
            yield f"More than one node or input defines {quoted(repeated)}."
            continue
        try:
            _order(graph.node)
        except StepRefused as cycle:
            yield cycle.detail
    if undefined := free_names(model.graph):
        yield f"Nothing defines {quoted(undefined)}, which the graph reads."


def _sort_nodes(nodes: MutableSequence[NodeProto]) -> None:
    order = _order(nodes)
    if order != list(range(len(nodes))):
        held = list(nodes)  # keeps each wrapper alive, and so its id
        rank = {id(held[index]): place for place, index in enumerate(order)}
        nodes.sort(key=lambda node: rank[id(node)])  # type: ignore[attr-defined]


def _order(nodes: Sequence[NodeProto]) -> list[int]:
    """Kahn's algorithm, always taking the earliest ready node, so that nodes keep their order."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = [{makers[name] for name in names_read(node) if name in makers} for node in nodes]
    readers: list[list[int]] = [[] for _ in needs]
    for index, needed in enumerate(needs):
        for maker in needed:
            readers[maker].append(index)

    ready = [index for index, needed in enumerate(needs) if not needed]
    order = []
    while ready:
        order.append(done := heapq.heappop(ready))
        for reader in readers[done]:
            needs[reader].discard(done)
            if not needs[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(needs):
        names = [name for index in _a_cycle(needs) for name in nodes[index].output]
        raise StepRefused(f"The graph has a cycle: {quoted(names)} depend on each other.")
    return order


def _a_cycle(unmet_needs: Sequence[set[int]]) -> list[int]:
    index = next(index for index, needed in enumerate(unmet_needs) if needed)
    steps: dict[int, int] = {}
    while index not in steps:
        steps[index] = len(steps)
        index = min(unmet_needs[index])
    return list(steps)[steps[index] :]
