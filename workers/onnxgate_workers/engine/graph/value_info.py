"""Infer types and shapes, and keep the recorded ones correct while a graph is edited.

A runtime trusts them: it folds a Shape node from a stale record, and gives wrong results.
"""

from collections.abc import Collection, Iterable, Iterator

import onnx
from onnx import GraphProto, ModelProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto

from onnxgate.domain.errors import StepRefused
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.dataflow import downstream
from onnxgate_workers.engine.graph.interface import byte_count, port_of
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.skeleton import MIN_LIFTED_BYTES
from onnxgate_workers.engine.graph.walk import (
    all_tensors,
    defined_names,
    graphs_within,
    nodes_in_order,
    subgraphs,
)

DimensionProto = TensorShapeProto.Dimension
_MAX_INDEX_LIST_BYTES = 2**16
_INFERENCE_ERRORS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    RuntimeError,
    ValueError,
    IndexError,
)


class ShapeConflict(StepRefused):
    """Shape inference found operands or records that cannot go together."""

    SUMMARY = "The shapes or types contradict each other"

    def __init__(self, cause: str) -> None:
        super().__init__(f"{self.SUMMARY}: {cause}")
        self.cause = cause


def copy_for_inference(model: OnnxModel) -> ModelProto:
    """The skeleton, with the tensors loaded that may hold a shape, axes or indices.

    Sparse weights appear as dense inputs, which is how a runtime treats their type.
    """
    copy = ModelProto()
    copy.CopyFrom(model.proto)
    for _, tensor in all_tensors(copy):
        integers = tensor.data_type in (TensorProto.INT32, TensorProto.INT64)
        max_bytes = (
            _MAX_INDEX_LIST_BYTES if integers and len(tensor.dims) < 2 else MIN_LIFTED_BYTES - 1
        )
        if tensor.data_location == TensorProto.EXTERNAL and byte_count(tensor) <= max_bytes:
            model.inline(tensor)
    graph = copy.graph
    listed = {value.name for value in graph.input}
    graph.input.extend(
        onnx.helper.make_tensor_value_info(sparse.values.name, sparse.values.data_type, sparse.dims)
        for sparse in graph.sparse_initializer
        if sparse.values.name not in listed
    )
    del graph.sparse_initializer[:]
    return copy


def infer_types(
    model: OnnxModel, outdated: Collection[str] = (), *, strict: bool = False
) -> ModelProto:
    """A copy of a sorted model, with inferred types. The records of `outdated` are ignored."""
    copy = copy_for_inference(model)
    for graph in graphs_within(copy.graph):
        remove_where(graph.value_info, lambda value: value.name in outdated)
        given = {value.name: value for value in graph.input}
        made = {name for node in graph.node for name in node.output}
        for value in graph.output:
            if value.name in outdated and value.name in made:
                value.ClearField("type")
            elif value.name in outdated and value.name in given:
                value.type.CopyFrom(given[value.name].type)
        if graph is not copy.graph:
            clear_shapes(value for value in graph.input if value.name in outdated)
    for dimension in dimensions(copy.graph):
        if dimension.dim_value < 0:
            dimension.ClearField("dim_value")
    declared = {dimension.dim_param for dimension in dimensions(copy.graph)}
    try:
        result = onnx.shape_inference.infer_shapes(
            copy, check_type=strict, strict_mode=strict, data_prop=True
        )
    except _INFERENCE_ERRORS as error:
        if strict:
            first = " ".join(str(error).strip().splitlines()[:1])
            raise ShapeConflict(first) from None
        return copy
    for dimension in dimensions(result.graph):
        if dimension.dim_param.startswith("unk__") and dimension.dim_param not in declared:
            dimension.ClearField("dim_param")
    return result


def types_in(graph: GraphProto) -> dict[str, TypeProto]:
    """The types that the graph itself knows, those of its weights included."""
    types = {
        tensor.name: onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        for tensor in graph.initializer
    }
    values = (*graph.value_info, *graph.output, *graph.input)
    return types | {value.name: value.type for value in values if _is_known(value.type)}


def refresh_types(model: OnnxModel, changed: Iterable[str], *, sharpen: bool = False) -> list[str]:
    """Correct the records that depend on changed values. Return a note for each changed output.

    Outputs keep what may still be true. With `sharpen`, an inferred size also replaces an output's
    named dimension.
    """
    proto = model.proto
    sort_model(proto)
    outdated = downstream(proto.graph, changed)
    symbols = {d.dim_param for value in proto.graph.input for d in _dimensions(value.type)} - {""}
    before = [port_of(value) for value in proto.graph.output]
    inferred_graphs = graphs_within(infer_types(model, outdated).graph)
    for graph, inferred in zip(graphs_within(proto.graph), inferred_graphs, strict=True):
        found, defined = types_in(inferred), defined_names(graph)
        stale = {value.name for value in graph.value_info if value.name in outdated}
        lost = stale - (found.keys() & defined)
        remove_where(graph.value_info, lambda value: value.name in lost)  # noqa: B023
        for value in graph.value_info:
            if value.name in outdated:
                value.type.CopyFrom(found[value.name])
        for value in (*graph.output, *(() if graph is proto.graph else graph.input)):
            if value.name in outdated and value.name in found:
                _reconcile(value.type, found[value.name], symbols, sharpen=sharpen)
    return [
        f"Output `{new.name}` is now {new}; it was {old}."
        for old, new in zip(before, map(port_of, proto.graph.output), strict=True)
        if old != new
    ]


def forget_shapes(model: ModelProto, changed: Iterable[str]) -> None:
    """Drop the internal shapes that depend on changed values. Their dtypes stay."""
    sort_model(model)
    outdated = downstream(model.graph, changed)
    # onnxruntime cannot run a Loop without the shapes of its body's count and condition.
    loops = (node for _, node in nodes_in_order(model.graph) if node.op_type == "Loop")
    outdated -= {v.name for loop in loops for body in subgraphs(loop) for v in body.input[:2]}
    for graph in graphs_within(model.graph):
        interface = () if graph is model.graph else (*graph.input, *graph.output)
        clear_shapes(value for value in (*graph.value_info, *interface) if value.name in outdated)


def clear_shapes(values: Iterable[ValueInfoProto]) -> None:
    for value in values:
        if (tensor := _tensor_type(value.type)) is not None:
            tensor.ClearField("shape")


def dimensions(graph: GraphProto) -> Iterator[DimensionProto]:
    """Every recorded dimension, in subgraphs too."""
    for scope in graphs_within(graph):
        for value in (*scope.input, *scope.output, *scope.value_info):
            yield from _dimensions(value.type)


def set_dimension(dimension: DimensionProto, size: int | str | None) -> None:
    if isinstance(size, int):
        dimension.dim_value = size
    elif size is None:
        dimension.ClearField("value")
    else:
        dimension.dim_param = size


def rank_of(kind: TypeProto | None) -> int | None:
    known = kind is not None and kind.tensor_type.HasField("shape")
    return len(kind.tensor_type.shape.dim) if kind is not None and known else None


def _tensor_type(kind: TypeProto) -> TypeProto.Tensor | None:
    """The tensor type in a type, through sequences and optionals."""
    if kind.HasField("sequence_type"):
        return _tensor_type(kind.sequence_type.elem_type)
    if kind.HasField("optional_type"):
        return _tensor_type(kind.optional_type.elem_type)
    return kind.tensor_type if kind.HasField("tensor_type") else None


def _dimensions(kind: TypeProto) -> Iterable[DimensionProto]:
    tensor = _tensor_type(kind)
    return () if tensor is None else tensor.shape.dim


def _is_known(kind: TypeProto) -> bool:
    tensor = _tensor_type(kind)
    return bool(kind.WhichOneof("value") if tensor is None else tensor.elem_type)


def _reconcile(declared: TypeProto, found: TypeProto, symbols: set[str], *, sharpen: bool) -> None:
    if declared.WhichOneof("value") != found.WhichOneof("value"):
        declared.CopyFrom(found)
        return
    declared_tensor, found_tensor = _tensor_type(declared), _tensor_type(found)
    if declared_tensor is None or found_tensor is None:
        return
    declared_tensor.elem_type = found_tensor.elem_type
    if not found_tensor.HasField("shape") or not (declared_tensor.HasField("shape") or sharpen):
        return
    if not declared_tensor.HasField("shape") or len(declared_tensor.shape.dim) != len(
        found_tensor.shape.dim
    ):
        declared_tensor.shape.CopyFrom(found_tensor.shape)
    for old, new in zip(declared_tensor.shape.dim, found_tensor.shape.dim, strict=True):
        definite = (old.HasField("dim_value") and old.dim_value >= 0) or old.dim_param in symbols
        if (definite or sharpen) and (new.HasField("dim_value") or new.dim_param in symbols):
            set_dimension(old, new.dim_param or new.dim_value)
