"""Describe a model's graph in one pass over it."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, ValueInfoProto

from onnxgate.domain.inspection.structure import (
    FORMAT,
    MAIN_GRAPH,
    UNKNOWN_TYPE,
    Graph,
    Node,
    Overview,
    Structure,
    Value,
    ValueKind,
    Weight,
)
from onnxgate.domain.signature import Dimension
from onnxgate_workers.engine.goldens.input_hints import input_hints
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.interface import dtype_name, port_of, text
from onnxgate_workers.engine.graph.walk import canonical_domain, opsets_of
from onnxgate_workers.engine.graph.weights import WeightScanner
from onnxgate_workers.engine.inspection.attributes import AttributeReader, DenseOrSparse
from onnxgate_workers.engine.inspection.inference import with_inferred_types

#: Value ids by name, the innermost graph first.
ValueIds = ChainMap[str, int]

_GENERATED_SYMBOL = re.compile(r"unk__\d+")


def structure_of(model: OnnxModel, scanner: WeightScanner) -> Structure:
    proto = model.proto
    inferred, inference_error = with_inferred_types(proto)
    reader = AttributeReader(model, scanner)
    builder = _StructureBuilder(reader)
    builder.add_graph(inferred.graph, Graph(""), ChainMap())
    for function in inferred.functions:
        builder.add_function(function)
    overview = Overview(
        **dict(model.signature),
        ir_version=proto.ir_version,
        producer=f"{text(proto.producer_name)} {text(proto.producer_version)}".strip(),
        opsets=opsets_of(proto),
        operators=dict(Counter(node.operator for node in builder.nodes).most_common()),
        parameters=reader.parameters,
        name=text(proto.graph.name),
        doc=text(proto.doc_string),
        model_version=proto.model_version,
        metadata={text(entry.key): text(entry.value) for entry in proto.metadata_props},
        functions=list(dict.fromkeys(map(function_name, proto.functions))),
        weight_bytes=reader.weight_bytes,
        declared_shapes=len(proto.graph.value_info),
        inference_error=inference_error,
    )
    structure = Structure(
        format=FORMAT,
        overview=overview,
        graphs=builder.graphs,
        nodes=builder.nodes,
        values=builder.values,
    )
    rows = {name: len(hint.values) for name, hint in input_hints(model).items()}
    overview.tables = structure.tables_with({name: n for name, n in rows.items() if n > 1})
    return structure


def function_name(function: FunctionProto) -> str:
    """The same name that `operator_name` returns for a call of the function."""
    domain, name = text(canonical_domain(function.domain)), text(function.name)
    return f"{domain}.{name}" if domain else name


class _StructureBuilder:
    """Recurses into subgraphs only, whose depth protobuf bounds."""

    def __init__(self, reader: AttributeReader) -> None:
        self.graphs: list[Graph] = []
        self.nodes: list[Node] = []
        self.values: list[Value] = []
        self._reader = reader
        self._types: dict[bytes, tuple[str, list[Dimension] | None]] = {}

    def add_graph(self, proto: GraphProto, graph: Graph, outer: ValueIds) -> int:
        index, scope = self._open(graph), outer.new_child()
        tensors: list[DenseOrSparse] = [*proto.initializer, *proto.sparse_initializer]
        for tensor in tensors:
            name = tensor.name if isinstance(tensor, TensorProto) else tensor.values.name
            value = self.values[self._define(name, "initializer", index, scope)]
            _set_weight(value, tensor, self._reader.weight(tensor))
        graph.inputs = [self._input(value.name, index, scope) for value in proto.input]
        self._add_nodes(proto.node, index, scope)
        graph.outputs = [self._find(value.name, scope) for value in proto.output]
        self._set_types([*proto.value_info, *proto.output, *proto.input], scope)
        return index

    def add_function(self, proto: FunctionProto) -> None:
        graph = Graph(function_name(proto) + (f":{text(proto.overload)}" if proto.overload else ""))
        index, scope = self._open(graph), ValueIds()
        graph.inputs = [self._input(name, index, scope) for name in proto.input]
        self._add_nodes(proto.node, index, scope)
        graph.outputs = [self._find(name, scope) for name in proto.output]
        self._set_types(proto.value_info, scope)

    def _open(self, graph: Graph) -> int:
        self.graphs.append(graph)
        return len(self.graphs) - 1

    def _add_nodes(self, protos: Iterable[NodeProto], graph: int, scope: ValueIds) -> None:
        # All outputs first, because a graph need not be sorted.
        made = [
            (proto, [self._define(n, "node_output", graph, scope) if n else None for n in outputs])
            for proto in protos
            for outputs in [proto.output[:]]
        ]
        for proto, outputs in made:
            index = len(self.nodes)
            inputs = [self._find(name, scope) if name else None for name in proto.input[:]]
            op_type, name = text(proto.op_type), text(proto.name)
            node = Node(op_type, inputs, outputs, name, text(canonical_domain(proto.domain)), graph)
            self.nodes.append(node)
            for value in outputs:
                if value is not None:
                    self.values[value].producer = index
            for value in dict.fromkeys(inputs):
                if value is not None:
                    self.values[value].consumers.append(index)
            if proto.attribute:
                self._add_attributes(proto, index, scope)

    def _add_attributes(self, proto: NodeProto, index: int, scope: ValueIds) -> None:
        node = self.nodes[index]
        first = node.outputs[0] if node.outputs else None
        for attribute in sorted(proto.attribute, key=lambda attribute: text(attribute.name)):
            name = text(attribute.name)
            if subgraphs := list(_subgraphs(name, attribute)):
                owner = node.name or (node.op_type if first is None else self.values[first].name)
                for slot, subgraph in subgraphs:
                    graph = Graph(f"{owner}/{slot}", index)
                    node.subgraphs[slot] = self.add_graph(subgraph, graph, scope)
            elif first is not None and (tensor := _constant(node, attribute)) is not None:
                weight = self._reader.weight(tensor)
                _set_weight(self.values[first], tensor, weight)
                node.attributes[name] = self._reader.tensor(tensor, weight)
            else:
                node.attributes[name] = self._reader.attribute(attribute)

    def _define(self, name: str, kind: ValueKind, graph: int, scope: ValueIds) -> int:
        index = scope.maps[0][name] = len(self.values)
        self.values.append(Value(text(name), kind, graph))
        return index

    def _input(self, name: str, graph: int, scope: ValueIds) -> int:
        """An input that has an initializer is that initializer."""
        known = scope.maps[0].get(name)
        return self._define(name, "input", graph, scope) if known is None else known

    def _find(self, name: str, scope: ValueIds) -> int:
        for names in scope.maps:
            if (index := names.get(name)) is not None:
                return index
        return self._define(name, "undefined", MAIN_GRAPH, ChainMap(scope.maps[-1]))

    def _set_types(self, declared: Iterable[ValueInfoProto], scope: ValueIds) -> None:
        for info in declared:
            index = scope.maps[0].get(info.name)
            if index is not None and self.values[index].weight is None:
                dtype, shape = self._type(info)
                if dtype != UNKNOWN_TYPE:
                    self.values[index].dtype, self.values[index].shape = dtype, shape

    def _type(self, info: ValueInfoProto) -> tuple[str, list[Dimension] | None]:
        key = info.type.SerializeToString()  # most values share a few types
        if key not in self._types:
            port = port_of(info)
            self._types[key] = port.dtype, port.shape and [_known_size(size) for size in port.shape]
        return self._types[key]


def _set_weight(value: Value, tensor: DenseOrSparse, weight: Weight) -> None:
    dense = tensor if isinstance(tensor, TensorProto) else tensor.values
    value.dtype, value.shape, value.weight = dtype_name(dense.data_type), [*tensor.dims], weight


def _constant(node: Node, attribute: AttributeProto) -> DenseOrSparse | None:
    if node.operator != "Constant":
        return None
    if attribute.HasField("sparse_tensor"):
        return attribute.sparse_tensor
    return attribute.t if attribute.HasField("t") else None


def _subgraphs(name: str, attribute: AttributeProto) -> Iterator[tuple[str, GraphProto]]:
    if attribute.HasField("g"):
        yield name, attribute.g
    for place, graph in enumerate(attribute.graphs[:]):
        yield f"{name}[{place}]", graph


def _known_size(size: Dimension) -> Dimension:
    """Inference generates a new symbol for each size that it does not know."""
    return None if isinstance(size, str) and _GENERATED_SYMBOL.fullmatch(size) else size
