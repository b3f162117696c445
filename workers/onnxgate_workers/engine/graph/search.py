"""Find nodes and values by name. An unknown name is refused with a suggestion."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from onnx import GraphProto, NodeProto

from onnxgate.domain.errors import StepRefused, quoted, suggestion
from onnxgate.domain.patterns import WILDCARD, select
from onnxgate_workers.engine.graph.walk import (
    all_names,
    defined_names,
    graphs_within,
    nodes_in_order,
    subgraphs,
)

Scopes = tuple[GraphProto, ...]
"""A graph and those around it, outermost first."""


@dataclass(frozen=True)
class NodeLocation:
    """A node's graph, and its position in that graph."""

    scopes: Scopes
    index: int

    @property
    def graph(self) -> GraphProto:
        return self.scopes[-1]

    @property
    def node(self) -> NodeProto:
        return self.graph.node[self.index]


def all_scopes(*scopes: GraphProto) -> Iterator[Scopes]:
    yield scopes
    for node in scopes[-1].node:
        for subgraph in subgraphs(node):
            yield from all_scopes(*scopes, subgraph)


def find_nodes(graph: GraphProto, addresses: Iterable[str]) -> list[NodeLocation]:
    """The node for each address: its name, or else one of its outputs."""
    named: dict[str, list[NodeLocation]] = {address: [] for address in addresses}
    producing: dict[str, list[NodeLocation]] = {address: [] for address in named}
    for scopes in all_scopes(graph):
        for index, node in enumerate(scopes[-1].node):
            if node.name in named:
                named[node.name].append(NodeLocation(scopes, index))
            for output in producing.keys() & node.output:
                producing[output].append(NodeLocation(scopes, index))
    return [_only_match(graph, address, named[address] or producing[address]) for address in named]


def find_node(graph: GraphProto, address: str) -> NodeLocation:
    return find_nodes(graph, [address])[0]


def match_nodes(graph: GraphProto, patterns: Iterable[str]) -> list[NodeProto]:
    """The nodes whose name or output matches a pattern. Each pattern must match some."""
    named, producing = defaultdict(list), defaultdict(list)
    for _, node in nodes_in_order(graph):
        named[node.name].append(node)
        for output in node.output:
            producing[output].append(node)
    addresses = {name: nodes for name, nodes in (producing | named).items() if name}
    names = select_known("node with the name or output", patterns, addresses)
    return [node for name in names for node in addresses[name]]


def find_value(graph: GraphProto, name: str) -> Scopes:
    """The graph that defines a value. The main graph's value wins over a subgraph's."""
    found = [scopes for scopes in all_scopes(graph) if name in defined_names(scopes[-1])]
    if not found:
        raise _not_found("value", name, all_names(graph))
    if len(found) > 1 and len(found[0]) > 1:
        raise StepRefused(f"{len(found)} subgraphs define `{name}`, so the name is ambiguous.")
    return found[0]


def _not_found(kind: str, name: str, known: Iterable[str]) -> StepRefused:
    wanted = f"that matches `{name}`" if WILDCARD in name else f"`{name}`"
    return StepRefused(f"The graph has no {kind} {wanted}.{suggestion(name, sorted(known))}")


def select_known(kind: str, patterns: Iterable[str], known: Iterable[str]) -> list[str]:
    """The known names that match, each once. A pattern that matches nothing is refused."""
    present = dict.fromkeys(known)
    selected: list[str] = []
    for pattern in patterns:
        if not (found := select(pattern, present)):
            raise _not_found(kind, pattern, present)
        selected += found
    return list(dict.fromkeys(selected))


def require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    present = set(known)
    for name in names:
        if name not in present:
            raise _not_found(kind, name, present)


def _only_match(graph: GraphProto, address: str, locations: list[NodeLocation]) -> NodeLocation:
    if not locations:
        nodes = [node for scope in graphs_within(graph) for node in scope.node]
        known = {name for node in nodes for name in (node.name, *node.output)}
        raise _not_found("node with the name or output", address, known)
    if len(locations) > 1:
        outputs = quoted(name for location in locations for name in location.node.output[:1])
        raise StepRefused(
            f"`{address}` matches {len(locations)} nodes, which produce {outputs}. Use an output "
            "name, or apply `unique_node_names` first."
        )
    return locations[0]
