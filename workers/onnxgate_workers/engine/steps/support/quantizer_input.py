"""Bring a graph into the form that onnxruntime's quantizers understand.

They see a weight only in an initializer that the node reads directly, need every value's type,
tell nodes apart by name, and quantize each weight once, for whichever node reads it first.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from onnxgate.domain.errors import quoted
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.constants import add_initializer, constant_tensors
from onnxgate_workers.engine.graph.interface import byte_count
from onnxgate_workers.engine.graph.pruning import remove_unread
from onnxgate_workers.engine.graph.renaming import separate_scopes
from onnxgate_workers.engine.graph.skeleton import MIN_LIFTED_BYTES
from onnxgate_workers.engine.graph.unique_names import (
    fresh_name,
)
from onnxgate_workers.engine.graph.walk import (
    all_names,
    all_nodes,
    defining_graphs,
    nodes_in_order,
    operator_name,
)
from onnxgate_workers.engine.graph.weights import WeightScanner
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.folding import Folded, fold, store_folded
from onnxgate_workers.engine.steps.support.kept_nodes import kept_nodes
from onnxgate_workers.engine.steps.support.quantizer_names import name_nodes, stems

#: The positions of the weights among each operator's inputs.
WEIGHT_INPUTS = {
    "Conv": (1,),
    "ConvTranspose": (1,),
    "Gather": (0,),
    "Gemm": (1,),
    "LSTM": (1, 2),
    "MatMul": (1,),
    "com.microsoft.Attention": (1,),
}


def prepare_for_quantizer(
    edit: Edit, model: OnnxModel, op_types: Collection[str], keep_nodes: Sequence[str]
) -> list[NodeProto]:
    """Rewrite a copy of the edit's model. Return the layers to quantize, each with its own name.

    These are the nodes of the `op_types` that have constant float32 weights, and are not kept.
    """
    graph = model.proto.graph
    kept = kept_nodes(edit.model.proto, graph, keep_nodes)
    separate_scopes(graph)
    kept_values = {name for node in kept for name in node.output if name}
    # Reading its shape would keep a weight in the file.
    shapes = (n for _, n in nodes_in_order(graph) if operator_name(n) in ("Shape", "Size"))
    store_folded(edit, model, {node.output[0] for node in shapes})
    candidates = [
        node
        for _, node in nodes_in_order(graph)
        if node.op_type in op_types and _weights(node) and kept_values.isdisjoint(node.output)
    ]
    folded = fold(edit, model, {name for node in candidates for name in _weights(node)})
    weights = {n: t for n, t in (folded.stored | folded.computed).items() if _is_matrix(t)}
    layers = [node for node in candidates if all(name in weights for name in _weights(node))]
    name_nodes(model.proto, layers)
    _store_weights(model, layers, weights, folded)
    for node in layers:  # the quantizers take an omitted bias for a given one
        while not node.input[-1]:
            del node.input[-1]
    if layers:
        between = {*op_types}.difference(WEIGHT_INPUTS)
        others = (node for _, node in nodes_in_order(graph) if node.op_type in between)
        expected = kept_values.union(*(node.output for node in (*layers, *others)))
        edit.notes += _float32_notes(graph, expected)
    return layers


def stacked_matrices(graph: GraphProto, nodes: Sequence[NodeProto]) -> list[str]:
    """The MatMuls' weights with a third axis, which onnxruntime cannot scale per channel."""
    weights = constant_tensors(graph)
    names = (node.input[1] for node in nodes if node.op_type == "MatMul")
    return [name for name in dict.fromkeys(names) if len(weights[name].dims) > 2]


def functions_use(model: ModelProto, op_types: Collection[str]) -> bool:
    bodies = ModelProto(functions=model.functions)
    return any(node.op_type in op_types for node in all_nodes(bodies))


def _weights(node: NodeProto) -> list[str]:
    return [node.input[position] for position in WEIGHT_INPUTS.get(operator_name(node), ())]


def _is_matrix(tensor: TensorProto) -> bool:
    return tensor.data_type == TensorProto.FLOAT and len(tensor.dims) > 1


def _store_weights(
    model: OnnxModel,
    layers: Sequence[NodeProto],
    weights: Mapping[str, TensorProto],
    folded: Folded,
) -> None:
    """Give the layers that read a weight in the same way one initializer, which no other reads."""
    graph, scanner = model.proto.graph, WeightScanner(model)
    graph_of, readers = defining_graphs(graph), defaultdict(list)
    for node in layers:
        for position in WEIGHT_INPUTS[operator_name(node)]:
            name, node.input[position] = node.input[position], ""
            # A shared weight may reach each of its layers under another name.
            content = scanner.facts(weights[name]).digest if folded.computed else name
            # The dynamic quantizer finds a Conv's weight only in the Conv's own graph.
            own_graph = graph_of[node.output[0]] if node.op_type == "Conv" else None
            key = content, *weights[name].dims, _layout(node), id(own_graph)
            readers[key].append((node, position, name, own_graph or graph_of[name]))
    remove_unread(graph, folded.sources)
    taken = all_names(graph)
    taken |= stems(taken)
    for places in readers.values():
        *_, name, scope = places[0]
        scope = scope if all(place[-1] is scope for place in places) else graph
        add_initializer(scope, own := fresh_name(name, taken), weights[name])
        for node, position, *_ in places:
            node.input[position] = own


def _layout(layer: NodeProto) -> str:
    """Equal for layers whose weights have their channels on the same axis."""
    is_transposed = any(each.name == "transB" and each.i for each in layer.attribute)
    return "MatMul" if layer.op_type == "Gemm" and not is_transposed else layer.op_type


def _float32_notes(graph: GraphProto, expected: Collection[str]) -> Iterator[str]:
    """Name the weights that stay, unless their reader computes one of the `expected` values."""
    tensors = constant_tensors(graph).items()
    large = {n for n, t in tensors if _is_matrix(t) and byte_count(t) >= MIN_LIFTED_BYTES}
    left = {
        name: node.op_type
        for _, node in nodes_in_order(graph)
        for name in node.input
        if name in large and not any(output in expected for output in node.output)
    }
    if left:
        operators = quoted(sorted(set(left.values())))
        yield f"Left {quoted(left, 3)} in float32, for {operators} nodes that are not quantized."
