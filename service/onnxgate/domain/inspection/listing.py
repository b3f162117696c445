"""Pages of a structure's nodes, values and initializers, with names in place of numbers."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Generic, Literal

from pydantic import StringConstraints

from onnxgate.domain.base import Record, Text
from onnxgate.domain.compatibility import Extensible
from onnxgate.domain.inspection.structure import (
    Overview,
    Structure,
    ValueKind,
    Weight,
    WeightStorage,
)
from onnxgate.domain.paging import ItemT, Page, PageRequest
from onnxgate.domain.parts import GraphChoice
from onnxgate.domain.signature import Port

Section = Literal["nodes", "values", "initializers"]


class GraphSearch(PageRequest, GraphChoice):
    cursor: Annotated[str, StringConstraints(pattern=r"^[0-9]{1,12}$")] | None = None
    """The `next_cursor` of the page before."""
    q: Text = ""
    """Part of a name, in any case. A node also matches by its operator, inputs and outputs."""
    only: Section | None = None
    """Fill only this list. The others still give their totals."""


class Listing(Page[ItemT], Generic[ItemT]):
    total: int
    """How many match, on all pages together."""


class NodeRef(Record):
    id: int
    name: str
    """For an unnamed node, the name of its first output."""
    op_type: str


class NodeView(Record):
    id: int
    name: str
    op_type: str
    domain: str
    graph: str
    """Empty for the main graph, `NODE/ATTRIBUTE` in a subgraph, or a function's name."""
    inputs: list[Port | None]
    """Null stands for an optional one that is left out."""
    outputs: list[Port | None]
    attributes: dict[str, Any]


class ValueView(Port):
    kind: Extensible[ValueKind]
    graph: str
    is_output: bool
    producer: NodeRef | None
    consumers: list[NodeRef]
    """The first hundred."""
    consumer_count: int
    weight: Weight | None
    """For an initializer and for the output of a Constant."""


class InitializerView(Port):
    graph: str
    size: int
    storage: Extensible[WeightStorage]
    digest: str


class GraphView(Overview):
    nodes: Listing[NodeView]
    values: Listing[ValueView]
    initializers: Listing[InitializerView]


_MAX_CONSUMERS = 100


def graph_view(
    structure: Structure,
    *,
    q: str = "",
    only: Section | None = None,
    cursor: str | None = None,
    limit: int | None = None,
) -> GraphView:
    """The overview and one page of each list, as in `GraphSearch`. No limit returns all."""
    wanted = q.casefold()
    values = [i for i, value in enumerate(structure.values) if wanted in value.name.casefold()]
    found = set(values)
    nodes = [
        i
        for i, node in enumerate(structure.nodes)
        if wanted in node.name.casefold()
        or wanted in node.operator.casefold()
        or not found.isdisjoint([*node.inputs, *node.outputs])
    ]
    initializers = [i for i in values if structure.values[i].kind == "initializer"]
    show = _ViewBuilder(structure)

    def page(section: Section, ids: list[int], view: Callable[[int], Any]) -> dict[str, Any]:
        if only not in (None, section):
            return {"items": [], "total": len(ids)}
        start = int(cursor or 0)
        end = len(ids) if limit is None else start + limit
        return {
            "items": [view(i) for i in ids[start:end]],
            "next_cursor": str(end) if end < len(ids) else None,
            "total": len(ids),
        }

    return GraphView(
        **dict(structure.overview),
        nodes=Listing[NodeView](**page("nodes", nodes, show.node)),
        values=Listing[ValueView](**page("values", values, show.value)),
        initializers=Listing[InitializerView](
            **page("initializers", initializers, show.initializer)
        ),
    )


class _ViewBuilder:
    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self._outputs = {
            value
            for index, graph in enumerate(structure.graphs)
            for value in graph.outputs
            if structure.values[value].graph == index
        }

    def node(self, index: int) -> NodeView:
        node, graphs = self._structure.nodes[index], self._structure.graphs
        held = {
            name: {"type": "graph", "graph": graphs[graph].label}
            for name, graph in node.subgraphs.items()
        }
        return NodeView(
            id=index,
            name=node.name,
            op_type=node.op_type,
            domain=node.domain,
            graph=graphs[node.graph].label,
            inputs=self._ports(node.inputs),
            outputs=self._ports(node.outputs),
            attributes=node.attributes | held,
        )

    def value(self, index: int) -> ValueView:
        value = self._structure.values[index]
        return ValueView(
            **dict(self._port(index)),
            kind=value.kind,
            graph=self._structure.graphs[value.graph].label,
            is_output=index in self._outputs,
            producer=None if value.producer is None else self._ref(value.producer),
            consumers=[self._ref(node) for node in value.consumers[:_MAX_CONSUMERS]],
            consumer_count=len(value.consumers),
            weight=value.weight,
        )

    def initializer(self, index: int) -> InitializerView:
        value = self._structure.values[index]
        assert value.weight is not None
        return InitializerView(
            **dict(self._port(index)),
            graph=self._structure.graphs[value.graph].label,
            size=value.weight.size,
            storage=value.weight.storage,
            digest=value.weight.digest,
        )

    def _ports(self, values: Iterable[int | None]) -> list[Port | None]:
        return [None if value is None else self._port(value) for value in values]

    def _port(self, index: int) -> Port:
        value = self._structure.values[index]
        return Port(name=value.name, dtype=value.dtype, shape=value.shape)

    def _ref(self, index: int) -> NodeRef:
        node = self._structure.nodes[index]
        return NodeRef(id=index, name=self._structure.label(node), op_type=node.op_type)


def attribute_text(value: Any) -> str:
    """An attribute on one line."""
    match value:
        case {"type": "tensor", "values": values, "dtype": dtype, "shape": shape}:
            return f"{dtype}{shape} {attribute_text(values)}"
        case {"type": "tensor", "digest": digest, "dtype": dtype, "shape": shape}:
            return f"{dtype}{shape} #{digest[:8]}"
        case {"type": "list" | "text", "start": start, "length": length, "digest": digest}:
            return f"{attribute_text(start)}… ({length} long, #{digest[:8]})"
        case {"type": "graph"}:
            return "(graph)"
        case {"type": kind, "name": name}:
            return f"({kind} {name})"
        case list():
            return f"[{', '.join(map(attribute_text, value))}]"
    return str(value)
