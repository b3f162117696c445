"""The step `quantize_dynamic`, on onnxruntime's quantizer."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper

from onnxgate.domain.errors import quoted
from onnxgate.domain.steps import QuantizeDynamic
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.constants import constant_tensors
from onnxgate_workers.engine.graph.node_editor import edit_standard_nodes
from onnxgate_workers.engine.graph.opsets import require_opset
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.walk import (
    all_graphs,
    free_names,
    graphs_within,
    nodes_in_order,
)
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.library_passes import run_library_pass
from onnxgate_workers.engine.steps.support.quantizer_input import (
    functions_use,
    prepare_for_quantizer,
    stacked_matrices,
)
from onnxgate_workers.engine.steps.support.quantizer_names import rename_operands

_MIN_OPSET = 11


def quantize_dynamic(edit: Edit, step: QuantizeDynamic) -> None:
    from onnxruntime import quantization

    require_opset(edit.model.proto, _MIN_OPSET, "Quantizing")
    op_types = {*step.operators, *(["Gemm"] if "MatMul" in step.operators else [])}
    types = {"int8": quantization.QuantType.QInt8, "uint8": quantization.QuantType.QUInt8}

    def quantize(model: OnnxModel) -> ModelProto | None:
        layers = prepare_for_quantizer(edit, model, op_types, step.keep_nodes)
        if step.per_channel and (stacked := stacked_matrices(model.proto.graph, layers)):
            layers = [node for node in layers if node.input[1] not in stacked]
            edit.notes.append(f"Left {quoted(stacked)} in float32: `per_channel` needs two axes.")
        if not layers:
            return None
        _separate_embeddings_from_subgraphs(model.proto, layers)
        _add_attention_biases(model.proto, layers)
        _make_gemms_plain(model, {node.name for node in layers if node.op_type == "Gemm"})
        rename_operands(model, layers)
        source = model.save(edit.workspace.scratch)
        target = source.with_name(f"{source.parent.name}.onnx")
        quantization.quantize_dynamic(
            source,
            target,
            op_types_to_quantize=list(step.operators),
            # A Gemm is quantized as a MatMul of this name.
            nodes_to_quantize=[n.name + ("_MatMul" if n.op_type == "Gemm" else "") for n in layers],
            weight_type=types[step.weight_type],
            per_channel=step.per_channel,
            reduce_range=step.reduce_range,
            use_external_data_format=True,
            extra_options={"EnableSubgraph": True},
        )
        result = onnx.load(target)
        return result if _quantized_count(result) > _quantized_count(model.proto) else None

    inline = functions_use(edit.model.proto, op_types)
    if not run_library_pass(edit, "onnxruntime's quantizer", quantize, inline_functions=inline):
        edit.notes.append(
            f"No {quoted(step.operators)} node has a constant float32 weight, so nothing was "
            "quantized."
        )


def _separate_embeddings_from_subgraphs(model: ModelProto, layers: Sequence[NodeProto]) -> None:
    """The quantizer turns a Gather's result back into floats only for readers in the same graph."""
    embeddings = {node.output[0] for node in layers if node.op_type == "Gather"}
    embeddings &= {name for graph in graphs_within(model.graph) for name in free_names(graph)}
    names = NameAllocator(model)
    for graph, node in list(nodes_in_order(model.graph)):
        for name in embeddings.intersection(node.output):
            node.output[0] = names.value(f"{name}_rows")
            graph.node.append(helper.make_node("Identity", node.output, [name]))
    sort_model(model)


def _add_attention_biases(model: ModelProto, layers: Sequence[NodeProto]) -> None:
    """The quantized Attention has no form without a bias."""
    names, weights = NameAllocator(model), constant_tensors(model.graph)
    for node in layers:
        if node.op_type == "Attention" and not any(node.input[2:3]):
            name = names.value(f"{node.input[1]}_bias")
            zeros = np.zeros(weights[node.input[1]].dims[1], np.float32)
            model.graph.initializer.append(numpy_helper.from_array(zeros, name))
            node.input[:] = [*node.input[:2], name, *node.input[3:]]


def _make_gemms_plain(model: OnnxModel, names: set[str]) -> None:
    """The quantizer skips a Gemm with a factor or `transA`."""
    for gemm in edit_standard_nodes(model) if names else ():
        if gemm.node.name not in names:
            continue
        inputs = gemm.node.input
        if gemm.get("transA"):
            inputs[0] = gemm.add("Transpose", inputs[0])
        for position, factor in ((0, gemm.get("alpha", 1)), (2, gemm.get("beta", 1))):
            if factor != 1 and position < len(inputs):
                scale = gemm.add_constant(np.float32(factor))
                inputs[position] = gemm.add("Mul", inputs[position], scale)
        gemm.set(alpha=None, beta=None, transA=None)


def _quantized_count(model: ModelProto) -> int:
    small = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    return sum(t.data_type in small for graph in all_graphs(model) for t in graph.initializer)
