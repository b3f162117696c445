"""Bring a graph into the form that onnxruntime's quantizers understand.

They see a weight only in an initializer that the node reads directly, need every value's type,
tell nodes apart by name, and quantize each weight once, for whichever node reads it first.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.constants import add_initializer, constant_tensors
from onnxgate_workers.engine.graph.dataflow import needed_values
from onnxgate_workers.engine.graph.element_types import element_types
from onnxgate_workers.engine.graph.pruning import remove_unread
from onnxgate_workers.engine.graph.renaming import separate_scopes
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.unique_names import NameAllocator, number_duplicate_nodes
from onnxgate_workers.engine.graph.walk import (
    all_nodes,
    defined_names,
    graphs_within,
    nodes_in_order,
    operator_name,
)
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.kept_nodes import kept_nodes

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
#: What exporters put between a stored weight and its layer. None of them makes it much larger.
_FOLDABLE = frozenset(
    {"Cast", "Concat", "Div", "Flatten", "Identity", "Mul", "Reshape", "Slice", "Split"}
    | {"Squeeze", "Transpose", "Unsqueeze"}
)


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
    candidates = [
        node
        for _, node in nodes_in_order(graph)
        if node.op_type in op_types and _weights(node) and kept_values.isdisjoint(node.output)
    ]
    wanted = {name for node in candidates for name in _weights(node)}
    tensors, used_up = _fold_weights(edit, model, wanted)
    weights = {n: t for n, t in tensors.items() if t.data_type == TensorProto.FLOAT and t.dims[1:]}
    layers = [node for node in candidates if all(name in weights for name in _weights(node))]
    names = NameAllocator(model.proto)
    for node in layers:
        node.name = node.name or names.node(node.op_type)
    number_duplicate_nodes(graph.node)
    _store_weights(graph, layers, weights, used_up, names)
    element_types(model)
    return layers


def functions_use(model: ModelProto, op_types: Collection[str]) -> bool:
    bodies = ModelProto(functions=model.functions)
    return any(node.op_type in op_types for node in all_nodes(bodies))


def _weights(node: NodeProto) -> list[str]:
    return [node.input[position] for position in WEIGHT_INPUTS.get(operator_name(node), ())]


def _fold_weights(
    edit: Edit, model: OnnxModel, wanted: set[str]
) -> tuple[dict[str, TensorProto], set[str]]:
    """The wanted values that are constant, and all values that they are computed from."""
    constants = constant_tensors(model.proto.graph)
    known, folding = {"", *constants}, GraphProto(name="weights")
    for _, node in nodes_in_order(model.proto.graph):
        if operator_name(node) in _FOLDABLE and known.issuperset(node.input):
            known.update(node.output)
            folding.node.append(node)
    needed = needed_values(folding, wanted & known)
    tensors = {name: constants[name] for name in wanted & constants.keys()}
    if computed := sorted((wanted & known) - constants.keys()):
        remove_where(folding.node, lambda node: needed.isdisjoint(node.output))
        for name in sorted(needed & constants.keys()):
            add_initializer(folding, name, constants[name])
        folding.output.extend(map(helper.make_empty_tensor_value_info, computed))
        proto = ModelProto(
            ir_version=model.proto.ir_version, opset_import=model.proto.opset_import, graph=folding
        )
        results = edit.runner(OnnxModel(proto, model.payloads, model.data_files)).run_raw({})
        tensors |= {name: numpy_helper.from_array(array) for name, array in results.items()}
    return tensors, needed


def _store_weights(
    graph: GraphProto,
    layers: Sequence[NodeProto],
    weights: Mapping[str, TensorProto],
    used_up: set[str],
    names: NameAllocator,
) -> None:
    """Give each operator's layers an initializer that no other node reads."""
    graph_of = {name: scope for scope in graphs_within(graph) for name in defined_names(scope)}
    readers = defaultdict(list)
    for node in layers:
        for position in WEIGHT_INPUTS[operator_name(node)]:
            readers[node.input[position], node.op_type].append((node, position))
            node.input[position] = ""
    remove_unread(graph, used_up)
    names.values -= used_up.difference(*map(defined_names, graphs_within(graph)))
    for (name, _), places in readers.items():
        add_initializer(graph_of[name], own := names.value(name), weights[name])
        for node, position in places:
            node.input[position] = own
