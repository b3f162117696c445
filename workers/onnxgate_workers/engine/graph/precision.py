"""The lowest precision that models compute in, which decides how far rounding can move a value."""

from onnx import TensorProto

from onnxgate.domain.probes import Precision
from onnxgate_workers.engine.graph.model import OnnxModel
from onnxgate_workers.engine.graph.walk import all_nodes, all_tensors

_QUANTIZED_NAMES = ("Quantize", "Dequantize", "QLinear", "Integer", "NBits", "QAttention", "QGemm")
_HALVES = {TensorProto.FLOAT16, TensorProto.BFLOAT16}


def precision_of(*models: OnnxModel) -> Precision:
    operators = {node.op_type for model in models for node in all_nodes(model.proto)}
    if any(part in operator for operator in operators for part in _QUANTIZED_NAMES):
        return "quantized"
    return "float16" if any(element_types(model) & _HALVES for model in models) else "float32"


def element_types(model: OnnxModel) -> set[int]:
    """The types of a model's inputs, outputs and weights, and those that it casts to."""
    graph = model.proto.graph
    casts = (node for node in all_nodes(model.proto) if node.op_type == "Cast")
    return {
        *(value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)),
        *(tensor.data_type for _, tensor in all_tensors(model.proto)),
        *(each.i for node in casts for each in node.attribute if each.name == "to"),
    }
