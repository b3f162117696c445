"""The steps `to_float16` and `quantize_dynamic`, on onnxruntime's own converters."""

from collections.abc import Collection, Sequence

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from onnxgate.domain.errors import StepRefused, quoted
from onnxgate.domain.steps import QuantizeDynamic, ToFloat16
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.opsets import schema_of
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.search import all_scopes, find_nodes, require_known
from onnxgate_workers.engine.graph.value_info import infer_types, types_in
from onnxgate_workers.engine.graph.walk import (
    DEFAULT_DOMAIN,
    all_graphs,
    all_nodes,
    all_tensors,
    defined_names,
    graphs_within,
    node_label,
    opsets_of,
)
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.library_passes import run_library_pass

_MAX_FLOAT16 = float(np.finfo(np.float16).max)
_MIN_OPSET_TO_QUANTIZE = 11


def to_float16(edit: Edit, step: ToFloat16) -> None:
    from onnxruntime.transformers import float16

    proto = edit.model.proto
    require_known("operator", step.keep_operators, (node.op_type for node in all_nodes(proto)))
    kept_nodes = _node_names(edit, step.keep_nodes)
    kept = {*float16.DEFAULT_OP_BLOCK_LIST, *step.keep_operators, *_without_float16(proto)}

    def convert(model: OnnxModel) -> ModelProto | None:
        _constants_to_tensors(model.proto)
        typed = OnnxModel(infer_types(model), model.payloads, model.data_files)
        if not _computes_in_float32(typed.proto.graph, kept, kept_nodes):
            return None
        whole = typed.loaded()
        too_large = [name for name, tensor in all_tensors(whole) if _exceeds_float16(tensor)]
        result: ModelProto = float16.convert_float_to_float16(
            whole,
            keep_io_types=True,
            disable_shape_infer=True,
            op_block_list=kept,
            node_block_list=kept_nodes,
        )
        _move_casts_into_subgraphs(result.graph)
        converted = {n for n, t in all_tensors(result) if t.data_type == TensorProto.FLOAT16}
        if clamped := [name for name in too_large if name in converted]:
            edit.notes.append(f"Clamped values of {quoted(clamped)} to ±{_MAX_FLOAT16:.0f}.")
        return result

    if not run_library_pass(
        edit, "onnxruntime's float16 converter", convert, inline_functions=True
    ):
        edit.notes.append("No float32 node supports float16, so nothing was converted.")


def quantize_dynamic(edit: Edit, step: QuantizeDynamic) -> None:
    from onnxruntime import quantization

    opset = opsets_of(edit.model.proto).get(DEFAULT_DOMAIN, _MIN_OPSET_TO_QUANTIZE)
    if opset < _MIN_OPSET_TO_QUANTIZE:
        raise StepRefused(
            f"Quantizing needs opset {_MIN_OPSET_TO_QUANTIZE}, and the model has {opset}. Apply "
            "`convert_opset` first."
        )
    kept = _node_names(edit, step.keep_nodes)
    types = {"int8": quantization.QuantType.QInt8, "uint8": quantization.QuantType.QUInt8}

    def quantize(model: OnnxModel) -> ModelProto | None:
        _constants_to_initializers(model.proto.graph)
        source = model.save(edit.workspace.scratch)
        target = source.with_name(f"{source.parent.name}.onnx")
        quantization.quantize_dynamic(
            source,
            target,
            op_types_to_quantize=list(step.operators),
            # A Gemm is quantized as a MatMul of this name.
            nodes_to_exclude=[*kept, *(f"{name}_MatMul" for name in kept)],
            weight_type=types[step.weight_type],
            per_channel=step.per_channel,
            reduce_range=step.reduce_range,
            use_external_data_format=True,
            extra_options={"EnableSubgraph": True},
        )
        result = onnx.load(target)
        return result if _quantized_bytes(result) > _quantized_bytes(model.proto) else None

    if not run_library_pass(edit, "onnxruntime's quantizer", quantize):
        edit.notes.append(
            f"No {quoted(step.operators)} node has a constant float32 weight, so nothing was "
            "quantized."
        )


def _node_names(edit: Edit, addresses: Sequence[str]) -> list[str]:
    nodes = [site.node for site in find_nodes(edit.model.proto.graph, addresses)]
    if unnamed := next((node for node in nodes if not node.name), None):
        raise StepRefused(f"The {node_label(unnamed)} needs a name. Apply `rename_nodes` first.")
    return [node.name for node in nodes]


def _without_float16(model: ModelProto) -> set[str]:
    """The model's operators that take float32 and not float16, or are not known to."""
    local = {(function.domain, function.name) for function in model.functions}
    found = set()
    for node in all_nodes(model):
        if (schema := schema_of(model, node)) is None:
            if (node.domain, node.op_type) not in local and node.domain != "com.microsoft":
                found.add(node.op_type)
            continue
        allowed = [set(formal.types) for formal in (*schema.inputs, *schema.outputs)]
        floats = [types for types in allowed if "tensor(float)" in types]
        if floats and not any("tensor(float16)" in types for types in floats):
            found.add(node.op_type)
    return found


def _computes_in_float32(graph: GraphProto, operators: set[str], names: Collection[str]) -> bool:
    """Whether a convertible node reads float32. Nodes that only pass it on do not count."""
    skipped = operators | {"Cast", "Identity", "Shape"}
    for scopes in all_scopes(graph):
        types = {name: kind for scope in scopes for name, kind in types_in(scope).items()}
        floats = {n for n, kind in types.items() if kind.tensor_type.elem_type == TensorProto.FLOAT}
        for node in scopes[-1].node:
            data = node.input[:1] if node.op_type == "Resize" else node.input
            if node.op_type not in skipped and node.name not in names and floats.intersection(data):
                return True
    return False


def _constants_to_tensors(model: ModelProto) -> None:
    """The converter overlooks `value_float` and `value_floats`."""
    for node in all_nodes(model):
        for attribute in node.attribute if node.op_type == "Constant" else ():
            if attribute.name in ("value_float", "value_floats"):
                array = np.array(helper.get_attribute_value(attribute), np.float32)
                attribute.CopyFrom(helper.make_attribute("value", numpy_helper.from_array(array)))


def _move_casts_into_subgraphs(graph: GraphProto) -> None:
    """The converter puts its Casts into the main graph, even those around a subgraph's node."""
    scope_of = {name: scope for scope in graphs_within(graph) for name in defined_names(scope)}
    scope_of |= dict.fromkeys(defined_names(graph), graph)
    while misplaced := [
        node
        for node in graph.node
        if node.op_type == "Cast" and scope_of[node.input[0]] is not graph
    ]:
        for node in misplaced:
            scope = scope_of[node.output[0]] = scope_of[node.input[0]]
            scope.node.append(node)
        remove_where(
            graph.node, lambda n: n.op_type == "Cast" and scope_of[n.output[0]] is not graph
        )


def _exceeds_float16(tensor: TensorProto) -> bool:
    if tensor.data_type != TensorProto.FLOAT:
        return False
    sizes = np.abs(numpy_helper.to_array(tensor))
    return bool(((sizes > _MAX_FLOAT16) & np.isfinite(sizes)).any())


def _constants_to_initializers(graph: GraphProto) -> None:
    """The quantizer sees only initializers, and some exporters keep weights in Constant nodes."""
    moved = set()
    outputs = {value.name for value in graph.output}
    for node in graph.node:
        for attribute in node.attribute if node.op_type == "Constant" else ():
            is_matrix = attribute.t.data_type == TensorProto.FLOAT and len(attribute.t.dims) > 1
            if is_matrix and node.output[0] not in outputs:
                graph.initializer.append(attribute.t)
                graph.initializer[-1].name = node.output[0]
                moved.add(node.output[0])
    remove_where(graph.node, lambda node: not moved.isdisjoint(node.output))


def _quantized_bytes(model: ModelProto) -> int:
    small = (TensorProto.INT8, TensorProto.UINT8)
    weights = (tensor for graph in all_graphs(model) for tensor in graph.initializer)
    return sum(int(np.prod(tensor.dims)) for tensor in weights if tensor.data_type in small)
