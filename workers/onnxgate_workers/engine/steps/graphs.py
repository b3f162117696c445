"""Find nodes and values, follow what depends on what, and rewire."""

from collections.abc import Callable, Iterable, Iterator, MutableSequence
from dataclasses import dataclass
from typing import TypeVar

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from onnxgate.domain.errors import StepRefused, quoted, suggestion
from onnxgate_workers.engine.graph.walk import (
    DEFAULT_DOMAIN,
    all_names,
    all_nodes,
    defined_names,
    fresh_name,
    graphs_within,
    names_read,
    opsets_of,
    subgraphs,
)

T = TypeVar("T")

#: Before this IR version, every weight had to be listed as an input.
IR_WITH_PRIVATE_WEIGHTS = 4
#: The version at which a domain is imported when a model first needs it. Others start at 1.
USUAL_OPSETS = {DEFAULT_DOMAIN: 17, "ai.onnx.ml": 3}

Scopes = tuple[GraphProto, ...]
"""A graph and those around it, outermost first."""


@dataclass(frozen=True)
class Site:
    """Where a node stands."""

    scopes: Scopes
    index: int

    @property
    def graph(self) -> GraphProto:
        return self.scopes[-1]

    @property
    def node(self) -> NodeProto:
        return self.graph.node[self.index]


class Namer:
    """Hands out names that no value, or no node, of a model has."""

    def __init__(self, model: ModelProto) -> None:
        self.values = all_names(model.graph)
        self.nodes = {node.name for node in all_nodes(model)}

    def value(self, wanted: str) -> str:
        return fresh_name(wanted, self.values)

    def node(self, wanted: str) -> str:
        return fresh_name(wanted, self.nodes)


def all_scopes(*scopes: GraphProto) -> Iterator[Scopes]:
    yield scopes
    for node in scopes[-1].node:
        for subgraph in subgraphs(node):
            yield from all_scopes(*scopes, subgraph)


def find_nodes(graph: GraphProto, addresses: Iterable[str]) -> list[Site]:
    """The node for each address: its name, or else one of its outputs."""
    named: dict[str, list[Site]] = {address: [] for address in addresses}
    making: dict[str, list[Site]] = {address: [] for address in named}
    for scopes in all_scopes(graph):
        for index, node in enumerate(scopes[-1].node):
            if node.name in named:
                named[node.name].append(Site(scopes, index))
            for output in making.keys() & node.output:
                making[output].append(Site(scopes, index))
    return [_only(graph, address, named[address] or making[address]) for address in named]


def find_node(graph: GraphProto, address: str) -> Site:
    return find_nodes(graph, [address])[0]


def find_value(graph: GraphProto, name: str) -> Scopes:
    """The graph that defines a value. The main graph's value wins over a subgraph's."""
    found = [scopes for scopes in all_scopes(graph) if name in defined_names(scopes[-1])]
    if not found:
        raise unknown("value", name, all_names(graph))
    if len(found) > 1 and len(found[0]) > 1:
        raise StepRefused(f"{len(found)} subgraphs define `{name}`, so it names no one value.")
    return found[0]


def unknown(kind: str, name: str, known: Iterable[str]) -> StepRefused:
    return StepRefused(f"The graph has no {kind} `{name}`.{suggestion(name, sorted(known))}")


def require(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    present = set(known)
    for name in names:
        if name not in present:
            raise unknown(kind, name, present)


def maker_of(graph: GraphProto, name: str) -> int | None:
    """The position of the node that makes a value."""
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


def replace_name(names: MutableSequence[str], old: str, new: str) -> None:
    for index, name in enumerate(names):
        if name == old:
            names[index] = new


def rewire(nodes: Iterable[NodeProto], old: str, new: str) -> None:
    """Have the nodes, and their subgraphs, read `new` where they read `old`."""
    for node in nodes:
        replace_name(node.input, old, new)
        for subgraph in subgraphs(node):
            if old not in defined_names(subgraph):
                rewire(subgraph.node, old, new)
                for output in subgraph.output:
                    if output.name == old:
                        output.name = new


def splice(graph: GraphProto, index: int, nodes: Iterable[NodeProto]) -> None:
    for offset, node in enumerate(nodes):
        graph.node.insert(index + offset, node)


def remove_where(items: MutableSequence[T], unwanted: Callable[[T], bool]) -> int:
    """Remove entries of a repeated field without copying the rest. Gives their number."""
    held = list(items)  # keeps each wrapper alive, and so its id
    doomed = {id(item) for item in held if unwanted(item)}
    if doomed:
        items.sort(key=lambda item: id(item) in doomed)  # type: ignore[attr-defined]
        del items[-len(doomed) :]
    return len(doomed)


def add_weight(model: ModelProto, tensor: TensorProto) -> None:
    graph = model.graph
    graph.initializer.append(tensor)
    listed = any(value.name == tensor.name for value in graph.input)
    if model.ir_version < IR_WITH_PRIVATE_WEIGHTS and not listed:
        graph.input.append(
            helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))
        )


def import_domain(model: ModelProto, domain: str, version: int | None = None) -> list[str]:
    """Import a domain unless the model does already. Gives a note on that."""
    name = domain or DEFAULT_DOMAIN
    if name in opsets_of(model):
        return []
    version = version or USUAL_OPSETS.get(name, 1)
    model.opset_import.add(domain="" if name == DEFAULT_DOMAIN else name, version=version)
    return [f"The model now needs the operators of `{name}`, version {version}."]


def _only(graph: GraphProto, address: str, sites: list[Site]) -> Site:
    if not sites:
        nodes = [node for scope in graphs_within(graph) for node in scope.node]
        known = {name for node in nodes for name in (node.name, *node.output)}
        raise unknown("node with the name or output", address, known)
    if len(sites) > 1:
        outputs = quoted(name for site in sites for name in site.node.output[:1])
        raise StepRefused(
            f"`{address}` fits {len(sites)} nodes, which make {outputs}. Address one by an output "
            "or a name of its own; `unique_node_names` gives it one."
        )
    return sites[0]
