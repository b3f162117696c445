"""Keep the names that onnxruntime's quantizers make apart from those that a model has."""

import re
from collections.abc import Iterable, Sequence

from onnx import ModelProto, NodeProto, helper

from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.element_types import element_types
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.unique_names import NameAllocator, number_duplicate_nodes
from onnxgate_workers.engine.graph.walk import defining_graphs

#: The quantizers make new names by adding these to a value's or a node's, even if that is taken.
_ADDED_TO_NAMES = re.compile(r"(_Transposed)?_(quantized|scale|zero_point)$|(_MatMul)?_quant$")


def name_nodes(model: ModelProto, nodes: Sequence[NodeProto]) -> None:
    """Give each a name of its own, and none that an earlier quantization has used."""
    names = NameAllocator(model)
    unusable = {"", *stems(names.nodes)}
    names.nodes |= unusable
    for node in nodes:
        if node.name in unusable:
            node.name = names.node(node.name or node.op_type)
    number_duplicate_nodes(model.graph.node)


def rename_operands(model: OnnxModel, nodes: Sequence[NodeProto]) -> None:
    """The last change before a quantizer runs. It also records each value's type.

    If a model has both `x` and `x_scale`, a quantizer takes the second for the first one's scale.
    So the nodes to quantize get such an operand under another name.
    """
    graph, names = model.proto.graph, NameAllocator(model.proto)
    unusable, graph_of = stems(names.values), defining_graphs(graph)
    names.values |= unusable
    for node in nodes:
        scope = graph_of[next(filter(None, node.output))]
        for side in (node.input, node.output):
            for position, name in enumerate(side):
                if name in unusable:
                    side[position] = alias = names.value(name)
                    source, target = (name, alias) if side is node.input else (alias, name)
                    scope.node.append(helper.make_node("Identity", [source], [target]))
    sort_model(model.proto)
    element_types(model)


def stems(names: Iterable[str]) -> set[str]:
    """The names from which a quantizer would make one of these."""
    matches = filter(None, map(_ADDED_TO_NAMES.search, names))
    return {found.string[: found.start()] for found in matches} - {""}
