"""Read and change one node at a time, with the constants and shapes that it sees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from onnxgate.domain.signature import Dimension
from onnxgate_workers.engine.graph.constants import constant_tensors
from onnxgate_workers.engine.graph.interface import port_of
from onnxgate_workers.engine.graph.model import OnnxModel
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.pruning import remove_unread
from onnxgate_workers.engine.graph.renaming import separate_scopes
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.value_info import infer_types, types_in
from onnxgate_workers.engine.graph.walk import canonical_domain, graphs_within, nodes_in_order


@dataclass(frozen=True)
class NodeEditor:
    node: NodeProto
    _graph: GraphProto
    _model: OnnxModel
    _constants: dict[str, TensorProto]
    _types: dict[str, TypeProto]
    _names: NameAllocator

    def get(self, name: str, default: Any = None) -> Any:
        found = (helper.get_attribute_value(a) for a in self.node.attribute if a.name == name)
        return next(found, default)

    def set(self, **attributes: Any) -> None:
        """None removes an attribute."""
        remove_where(self.node.attribute, lambda attribute: attribute.name in attributes)
        self.node.attribute.extend(
            helper.make_attribute(name, value)
            for name, value in attributes.items()
            if value is not None
        )

    def constant(self, position: int) -> NDArray[Any] | None:
        """An input's values, if it is given and constant."""
        inputs = self.node.input
        tensor = self._constants.get(inputs[position]) if position < len(inputs) else None
        return None if tensor is None else self._model.array(tensor)

    def shape(self, position: int) -> list[Dimension] | None:
        kind = self._types.get(self.node.input[position])
        return None if kind is None else port_of(helper.make_value_info("input", kind)).shape

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Add a node to the same graph, and return its output."""
        output = self._names.value(f"{self.node.output[0]}_{op_type.lower()}")
        name = self._names.node(f"{self.node.name or self.node.op_type}_{op_type}")
        self._graph.node.append(helper.make_node(op_type, inputs, [output], name, **attributes))
        return output

    def add_constant(self, values: ArrayLike) -> str:
        name = self._names.value(f"{self.node.output[0]}_constant")
        self._constants[name] = numpy_helper.from_array(np.asarray(values), name)
        self._graph.initializer.append(self._constants[name])
        return name


def edit_standard_nodes(model: OnnxModel) -> Iterator[NodeEditor]:
    """Offer each node, in subgraphs too. Then remove the constants that were left unread."""
    graph = model.proto.graph
    separate_scopes(graph)
    constants, names = constant_tensors(graph), NameAllocator(model.proto)
    inferred = graphs_within(infer_types(model).graph)
    types = {name: kind for scope in inferred for name, kind in types_in(scope).items()}
    nodes = list(nodes_in_order(graph))
    idle = constants.keys() - {name for _, node in nodes for name in node.input}
    for scope, node in nodes:
        if not canonical_domain(node.domain):
            yield NodeEditor(node, scope, model, constants, types, names)
    sort_model(model.proto)
    remove_unread(graph, constants.keys() - idle)
