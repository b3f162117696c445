"""Build tensors, attributes and nodes from a recipe's literals, or refuse invalid ones."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, ModelProto, NodeProto, helper, numpy_helper

from onnxgate.domain.errors import StepRefused, byte_size, quoted, suggestion
from onnxgate.domain.steps.literals import MAX_INT64, NewNode, TensorLiteral
from onnxgate_workers.engine.graph.interface import dtype_name, numpy_dtype
from onnxgate_workers.engine.graph.opsets import schema_of
from onnxgate_workers.engine.graph.walk import (
    DEFAULT_DOMAIN,
    canonical_domain,
    node_label,
    opsets_of,
)
from onnxgate_workers.engine.values import Array, is_inexact

_Kind = AttributeProto.AttributeType
_ELEMENT_TYPES = {dtype_name(code): code for code in helper.get_all_tensor_dtypes()}
_NON_FINITE = ("inf", "-inf", "nan")
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")
#: For each type of attribute that plain values can fill: its dtype, its rank and its description.
_PLAIN_ATTRIBUTES = {
    AttributeProto.INT: ("int64", 0, "an integer"),
    AttributeProto.INTS: ("int64", 1, "a list of integers"),
    AttributeProto.FLOAT: ("float32", 0, "a number"),
    AttributeProto.FLOATS: ("float32", 1, "a list of numbers"),
    AttributeProto.STRING: ("string", 0, "a string"),
    AttributeProto.STRINGS: ("string", 1, "a list of strings"),
}


def build_array(literal: TensorLiteral, label: str, default_dtype: str | None = None) -> Array:
    items = np.array(literal.values, dtype=object)
    if any(isinstance(item, list) for item in items.flat):
        raise StepRefused(f"The values of {label} are ragged: their lists differ in length.")
    array = _converted(items, literal.dtype or default_dtype or _dtype_from_values(items), label)
    if literal.shape is None:
        return array
    size = math.prod(literal.shape)
    if array.ndim and array.size != size:
        raise StepRefused(f"Shape {literal.shape} takes {size} values; {label} has {array.size}.")
    if size * array.itemsize > onnx.checker.MAXIMUM_PROTOBUF:
        raise StepRefused(f"Shape {literal.shape} makes {label} larger than {byte_size(2**31)}.")
    try:
        return array.reshape(literal.shape) if array.ndim else np.full(literal.shape, array)
    except ValueError as error:
        raise StepRefused(f"Shape {literal.shape} is impossible for {label}: {error}") from None


def build_node(model: ModelProto, spec: NewNode, name: str) -> NodeProto:
    """A node that agrees with its operator's schema. Its domain must be imported."""
    domain = canonical_domain(spec.domain)
    node = helper.make_node(spec.op_type, spec.inputs, spec.outputs, name, domain=domain or None)
    schema = schema_of(model, node)
    if schema is None and domain in ("", "ai.onnx.ml"):
        known = {entry.name for entry in onnx.defs.get_all_schemas() if entry.domain == domain}
        hint = " A later opset has it: see `convert_opset`." if spec.op_type in known else None
        raise StepRefused(
            f"Opset {opsets_of(model)[domain or DEFAULT_DOMAIN]} has no operator "
            f"`{spec.op_type}`.{hint or suggestion(spec.op_type, sorted(known))}"
        )
    for key, value in spec.attributes.items():
        node.attribute.append(build_attribute(model, node, key, value))
    if schema is not None:
        _check_node(model, node)
    return node


def build_attribute(model: ModelProto, node: NodeProto, name: str, value: Any) -> AttributeProto:
    label = f"attribute `{name}` of the {node_label(node)}"
    kind = _attribute_kind(model, node, name) or _kind_from_value(value)
    if kind == AttributeProto.TENSOR:
        literal = value if isinstance(value, TensorLiteral) else TensorLiteral(values=value)
        old = [dtype_name(a.t.data_type) for a in node.attribute if a.name == name]
        array = build_array(literal, label, old[0] if old else None)
        return helper.make_attribute(name, numpy_helper.from_array(array))
    if kind not in _PLAIN_ATTRIBUTES:
        raise StepRefused(
            f"The {label} is a {_Kind.Name(kind)}, which cannot be written in a recipe."
        )
    dtype, rank, wanted = _PLAIN_ATTRIBUTES[kind]
    if name in _TYPE_ATTRIBUTES and kind == AttributeProto.INT and isinstance(value, str):
        value = _ELEMENT_TYPES[_known_dtype(value)]
    items = np.array(value, dtype=object)
    if isinstance(value, TensorLiteral) or items.ndim != rank:
        raise StepRefused(f"The {label} takes {wanted}, not {_shown(value)}.")
    return helper.make_attribute(name, _converted(items, dtype, label).tolist(), attr_type=kind)


def _attribute_kind(model: ModelProto, node: NodeProto, name: str) -> Any:
    """From the schema. An operator without one may have the attribute already."""
    if (schema := schema_of(model, node)) is None:
        return next((known.type for known in node.attribute if known.name == name), None)
    if name not in schema.attributes:
        known = sorted(schema.attributes)
        raise StepRefused(
            f"The {node_label(node)} takes no attribute `{name}` in this opset."
            f"{suggestion(name, known)} It takes: {quoted(known, most=30)}."
        )
    return int(schema.attributes[name].type)  # type: ignore[call-overload]


def _kind_from_value(value: Any) -> Any:
    if isinstance(value, TensorLiteral):
        return AttributeProto.TENSOR
    items = np.array(value, dtype=object)
    form = (_dtype_from_values(items).replace("bool", "int64"), items.ndim)
    kinds = (kind for kind, (*plain, _) in _PLAIN_ATTRIBUTES.items() if tuple(plain) == form)
    return next(kinds, AttributeProto.TENSOR)


def _dtype_from_values(items: Array) -> str:
    types = {float if item in _NON_FINITE else type(item) for item in items.flat}
    names: Mapping[type, str] = {str: "string", float: "float32", int: "int64", bool: "bool"}
    return next((name for kind, name in names.items() if kind in types), "int64")


def _known_dtype(name: str) -> str:
    if name not in _ELEMENT_TYPES:
        raise StepRefused(f"There is no dtype `{name}`.{suggestion(name, _ELEMENT_TYPES)}")
    return name


def _converted(items: Array, name: str, label: str) -> Array:
    dtype = numpy_dtype(_known_dtype(name))
    assert dtype is not None
    for item in items.flat:
        if not _can_represent(dtype, item):
            raise StepRefused(f"The {label} is {name}, which cannot hold {_shown(item)}.")
    if name == "string":
        return items
    wide = np.float64 if is_inexact(dtype) else np.uint64 if name == "uint64" else np.int64
    return items.astype(wide).astype(dtype)


def _can_represent(dtype: np.dtype[Any], item: Any) -> bool:
    if dtype.kind == "O" or isinstance(item, list):
        return isinstance(item, str)
    if isinstance(item, str):
        return is_inexact(dtype) and item in _NON_FINITE
    with np.errstate(all="ignore"):
        if is_inexact(dtype):
            return abs(item) <= sys.float_info.max and bool(np.isfinite(_cast(float(item), dtype)))
        whole = item == int(item) and -MAX_INT64 - 1 <= item <= 2 * MAX_INT64 + 1
        return bool(whole and int(_cast(int(item), dtype)) == item)


def _cast(number: float, dtype: np.dtype[Any]) -> Array:
    return np.array(number).astype(dtype)


def _shown(value: Any) -> str:
    return "a tensor" if isinstance(value, TensorLiteral) else f"`{str(value)[:60]}`"


def _check_node(model: ModelProto, node: NodeProto) -> None:
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    newest = onnx.defs.onnx_opset_version()
    context.opset_imports = {
        node.domain: min(opsets_of(model)[node.domain or DEFAULT_DOMAIN], newest)
    }
    try:
        onnx.checker.check_node(node, context)
    except onnx.checker.ValidationError as error:
        cause = str(error).splitlines()[0]
        raise StepRefused(
            f"The new {node_label(node)} does not match its schema: {cause}"
        ) from None
