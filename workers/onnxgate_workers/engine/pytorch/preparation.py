"""Gets ONNX graphs ready for conversion: sorted, typed, and with function bodies filled in."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import onnx
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    TensorProto,
    TypeProto,
    helper,
)

from onnxgate.domain.errors import Invalid, quoted
from onnxgate_workers.engine.graph.dataflow import needed_values
from onnxgate_workers.engine.graph.opsets import schema_at
from onnxgate_workers.engine.graph.ordering import topological_order
from onnxgate_workers.engine.graph.walk import DEFAULT_DOMAIN, canonical_domain, subgraphs

#: As `opsets_of` returns them.
Opsets = Mapping[str, int]

#: Shape inference reads the values of shapes and axes, which are far smaller than this.
MAX_INFERENCE_VALUES = 1024


def opset_for(node: NodeProto, opsets: Opsets) -> int:
    return opsets.get(node.domain or DEFAULT_DOMAIN, 1)


def detach_large_weights(graph: GraphProto) -> list[TensorProto]:
    """Turn large initializers into inputs, so that shape inference need not copy them."""
    declared = {value.name for value in graph.input}
    large = []
    for index in reversed(range(len(graph.initializer))):
        if prod(graph.initializer[index].dims) > MAX_INFERENCE_VALUES:
            large.append(tensor := graph.initializer.pop(index))
            if tensor.name not in declared:
                graph.input.append(helper.make_value_info(tensor.name, type_of(tensor)))
    return large


def type_of(tensor: TensorProto) -> TypeProto:
    return helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))


def sorted_and_typed(
    graph: GraphProto, opsets: Opsets, functions: Sequence[FunctionProto]
) -> GraphProto:
    """A sorted copy of the graph, with every type and shape that can be inferred."""
    _keep_needed_nodes_in_order(graph)
    imports = [
        helper.make_opsetid(canonical_domain(domain), version) for domain, version in opsets.items()
    ]
    model = helper.make_model(graph, opset_imports=imports, functions=functions)
    try:
        return onnx.shape_inference.infer_shapes(model).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise Invalid("unsupported_model", f"The model is not valid ONNX: {error}") from error


def standard_body(node: NodeProto, opset: int, types: Sequence[TypeProto]) -> FunctionProto | None:
    """The standard's own definition of the operator in terms of others, if it has one."""
    schema: Any = schema_at(node, opset)  # onnx's type stubs lack the members used here.
    if schema is None:
        return None

    def nearest(versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= opset), default=min(versions))

    if versions := schema.context_dependent_function_opset_versions:
        body = schema.get_context_dependent_function_with_opset_version(
            nearest(versions), node.SerializeToString(), [t.SerializeToString() for t in types]
        )
    elif versions := schema.function_opset_versions:
        body = schema.get_function_with_opset_version(nearest(versions))
    else:
        return None
    function = FunctionProto.FromString(body)
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function if function.node else None


def instantiate(function: FunctionProto, call: NodeProto, types: Sequence[TypeProto]) -> GraphProto:
    """The function's body as a graph, with the call's attributes and input types filled in.

    Inputs and outputs that the call leaves out are left out of the graph.
    """
    given = zip(function.input, call.input, types, strict=False)
    inputs = [helper.make_value_info(formal, kind) for formal, actual, kind in given if actual]
    wanted = zip(function.output, call.output, strict=False)
    outputs = [onnx.ValueInfoProto(name=formal) for formal, actual in wanted if actual]
    graph = helper.make_graph(function.node, "body", inputs, outputs)
    attributes = {entry.name: entry for entry in (*function.attribute_proto, *call.attribute)}
    _fill_in(graph, attributes, set(function.input) - {value.name for value in inputs})
    return graph


def _keep_needed_nodes_in_order(graph: GraphProto) -> None:
    """Drop the nodes that no output needs and sort the rest, in subgraphs too."""
    for node in graph.node:
        for subgraph in subgraphs(node):
            _keep_needed_nodes_in_order(subgraph)
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output}
    needed = needed_values(graph, (value.name for value in graph.output))
    kept = sorted({producers[name] for name in needed if name in producers})
    nodes = [graph.node[index] for index in kept]
    order = topological_order(nodes)
    if blocked := set(range(len(nodes))).difference(order):
        names = sorted(nodes[index].output[0] for index in blocked)
        raise Invalid("unsupported_model", f"The graph has a cycle that feeds {quoted(names)}.")
    if order != list(range(len(graph.node))):
        del graph.node[:]
        graph.node.extend(nodes[index] for index in order)


def _fill_in(graph: GraphProto, attributes: Mapping[str, AttributeProto], absent: set[str]) -> None:
    for node in graph.node:
        node.input[:] = ["" if name in absent else name for name in node.input]
        for subgraph in subgraphs(node):
            _fill_in(subgraph, attributes, absent)
        for reference in [entry for entry in node.attribute if entry.ref_attr_name]:
            if reference.ref_attr_name in attributes:
                name = reference.name
                reference.CopyFrom(attributes[reference.ref_attr_name])
                reference.name = name
            else:
                node.attribute.remove(reference)
