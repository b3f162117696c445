"""Make names for values and nodes that are not in use yet."""

from collections import Counter
from collections.abc import Iterable

from onnx import ModelProto, NodeProto

from onnxgate_workers.engine.graph.walk import all_names, all_nodes, graphs_within, subgraphs


def fresh_name(wanted: str, taken: set[str]) -> str:
    """`wanted`, or `wanted_N` if that is taken. The result is added to `taken`."""
    name, count = wanted, 0
    while name in taken:
        count += 1
        name = f"{wanted}_{count}"
    taken.add(name)
    return name


class NameAllocator:
    """Returns value names and node names that a model does not use yet."""

    def __init__(self, model: ModelProto) -> None:
        self.values = all_names(model.graph)
        self.nodes = {node.name for node in all_nodes(model)}

    def value(self, wanted: str) -> str:
        return fresh_name(wanted, self.values)

    def node(self, wanted: str) -> str:
        return fresh_name(wanted, self.nodes)


def number_duplicate_nodes(top: Iterable[NodeProto]) -> Counter[str]:
    """Give the nodes, and those in their subgraphs, distinct names. Count the renames."""
    nodes = list(top)
    inner = [graph for node in nodes for sub in subgraphs(node) for graph in graphs_within(sub)]
    nodes += [node for graph in inner for node in graph.node]
    taken = {node.name for node in nodes}
    last_number: dict[str, int] = {}
    renamed: Counter[str] = Counter()
    for node in nodes:
        name = node.name
        if name and name in last_number:
            while node.name in taken:
                last_number[name] += 1
                node.name = f"{name}_{last_number[name]}"
            taken.add(node.name)
            renamed[name] += 1
        last_number.setdefault(name, 0)
    return renamed
