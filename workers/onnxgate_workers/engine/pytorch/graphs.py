"""Gets ONNX graphs ready for conversion: sorted, typed, and with function bodies filled in."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import heapify, heappop, heappush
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

Opsets = Mapping[str, int]

#: Shape inference reads the values of shapes and axes, which are far smaller than this.
LARGE_TENSOR = 1024


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(owner: onnx.ModelProto | FunctionProto) -> Opsets:
    return {domain_of(entry.domain): entry.version for entry in owner.opset_import}


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def names_read(node: NodeProto) -> list[str]:
    """The node's inputs, and what its subgraphs take from around them."""
    captured = [name for graph in subgraphs(node) for name in free_names(graph)]
    return [name for name in (*node.input, *captured) if name]


def free_names(graph: GraphProto) -> list[str]:
    """The values that the graph reads and does not define, in order of first use."""
    defined = {value.name for value in graph.input} | {value.name for value in graph.initializer}
    defined |= {sparse.values.name for sparse in graph.sparse_initializer}
    defined |= {name for node in graph.node for name in node.output}
    read = [name for node in graph.node for name in names_read(node)]
    read += [output.name for output in graph.output]
    return [name for name in dict.fromkeys(read) if name not in defined]


def sort(graph: GraphProto) -> None:
    """Put producers before consumers, otherwise keeping the order, and drop unused nodes."""
    nodes = list(graph.node)
    for node in nodes:
        for subgraph in subgraphs(node):
            sort(subgraph)
    producer = {name: index for index, node in enumerate(nodes) for name in node.output}

    waits_for: dict[int, set[int]] = {}
    consumers: dict[int, list[int]] = {index: [] for index in range(len(nodes))}
    needed = [producer[output.name] for output in graph.output if output.name in producer]
    while needed:
        index = needed.pop()
        if index not in waits_for:
            waits_for[index] = {producer[n] for n in names_read(nodes[index]) if n in producer}
            needed.extend(waits_for[index])
            for source in waits_for[index]:
                consumers[source].append(index)

    order = []
    ready = [index for index, sources in waits_for.items() if not sources]
    heapify(ready)
    while ready:
        order.append(index := heappop(ready))
        for consumer in consumers[index]:
            waits_for[consumer].remove(index)
            if not waits_for[consumer]:
                heappush(ready, consumer)
    if stuck := sorted(nodes[index].output[0] for index, left in waits_for.items() if left):
        raise Invalid("unsupported_model", f"The graph has a cycle that feeds {quoted(stuck)}.")
    if order != list(range(len(nodes))):
        del graph.node[:]
        graph.node.extend(nodes[index] for index in order)


def set_weights_aside(graph: GraphProto) -> list[TensorProto]:
    """Turn large initializers into inputs, so that shape inference need not copy them."""
    declared = {value.name for value in graph.input}
    large = []
    for index in reversed(range(len(graph.initializer))):
        if prod(graph.initializer[index].dims) > LARGE_TENSOR:
            large.append(tensor := graph.initializer.pop(index))
            if tensor.name not in declared:
                graph.input.append(helper.make_value_info(tensor.name, type_of(tensor)))
    return large


def type_of(tensor: TensorProto) -> TypeProto:
    return helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))


def typed(graph: GraphProto, opsets: Opsets, functions: Sequence[FunctionProto]) -> GraphProto:
    """A sorted copy of the graph, with every type and shape that can be inferred."""
    sort(graph)
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    model = helper.make_model(graph, opset_imports=imports, functions=functions)
    try:
        return onnx.shape_inference.infer_shapes(model).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise Invalid("unsupported_model", f"The model is not valid ONNX: {error}") from error


def schema_of(node: NodeProto, opset: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(node.op_type, opset, domain_of(node.domain))
    except onnx.defs.SchemaError:
        return None


def standard_body(node: NodeProto, opset: int, types: Sequence[TypeProto]) -> FunctionProto | None:
    """The standard's own definition of the operator in terms of others, if it has one."""
    schema: Any = schema_of(node, opset)  # onnx's type stubs lack the members used here.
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
