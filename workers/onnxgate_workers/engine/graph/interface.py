"""Convert ONNX types and shapes to the domain's `Port` and `Signature`."""

import math
from functools import cache
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto, helper

from onnxgate.domain.signature import Dimension, Port, Signature
from onnxgate_workers.engine.graph.walk import initializer_names

UNDEFINED = "undefined"
_PACKED_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 2, "uint2": 2}
_PACKED_BITS |= {"float6_e2m3fn": 6, "float6_e3m2fn": 6}


def signature_of(graph: GraphProto) -> Signature:
    defaults = initializer_names(graph)
    return Signature(
        inputs=[port_of(value) for value in graph.input if value.name not in defaults],
        optional_inputs=[port_of(value) for value in graph.input if value.name in defaults],
        outputs=[port_of(value) for value in graph.output],
    )


def port_of(value: ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    shape = [_dimension(dim) for dim in tensor.shape.dim] if tensor.HasField("shape") else None
    return Port(name=text(value.name), dtype=type_name(value.type), shape=shape)


def type_name(kind: TypeProto) -> str:
    match kind.WhichOneof("value"):
        case "tensor_type":
            return dtype_name(kind.tensor_type.elem_type)
        case "sequence_type":
            return f"sequence<{type_name(kind.sequence_type.elem_type)}>"
        case "map_type":
            entry = kind.map_type
            return f"map<{dtype_name(entry.key_type)},{type_name(entry.value_type)}>"
        case "optional_type":
            return f"optional<{type_name(kind.optional_type.elem_type)}>"
        case "sparse_tensor_type":
            return f"sparse<{dtype_name(kind.sparse_tensor_type.elem_type)}>"
    return UNDEFINED


@cache
def dtype_name(element_type: int) -> str:
    if element_type == TensorProto.STRING:
        return "string"
    try:
        return str(helper.tensor_dtype_to_np_dtype(element_type).name)
    except KeyError:
        return UNDEFINED


@cache
def numpy_dtype(name: str) -> np.dtype[Any] | None:
    """The dtype of a tensor type's name. None for sequences, maps and the like."""
    for element_type in helper.get_all_tensor_dtypes():
        if dtype_name(element_type) == name:
            return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))
    return None


def byte_count(tensor: TensorProto) -> int:
    """The size of a tensor's values as raw data."""
    name = dtype_name(tensor.data_type)
    if name == "string":
        return sum(map(len, tensor.string_data))
    dtype = numpy_dtype(name)
    bits = _PACKED_BITS.get(name, 0 if dtype is None else 8 * dtype.itemsize)
    return (max(math.prod(tensor.dims), 0) * bits + 7) // 8


def text(value: str | bytes) -> str:
    """Protobuf returns bytes if a string field is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def _dimension(dim: TensorShapeProto.Dimension) -> Dimension:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    symbol = text(dim.dim_param)
    return None if symbol in ("", "?") else symbol
