"""The steps that tidy a graph."""

from collections import Counter
from collections.abc import Iterable

from onnx import NodeProto

from onnxgate.domain.errors import counted, quoted
from onnxgate.domain.steps import Prune, Toposort, UniqueNodeNames
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.walk import graphs_within, subgraphs
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.pruning import remove_dead


def toposort(edit: Edit, step: Toposort) -> None:
    sort_model(edit.model.proto)


def prune(edit: Edit, step: Prune) -> None:
    remove_dead(edit)


def unique_node_names(edit: Edit, step: UniqueNodeNames) -> None:
    model = edit.model.proto
    shared: Counter[str] = Counter()
    # Each function has names of its own.
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        shared += number_namesakes(nodes)
    if shared:
        edit.notes.append(f"Numbered {counted(shared.total(), 'node')} called {quoted(shared)}.")


def number_namesakes(top: Iterable[NodeProto]) -> Counter[str]:
    """Give the nodes, and those in their subgraphs, distinct names. Counts those renamed."""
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
