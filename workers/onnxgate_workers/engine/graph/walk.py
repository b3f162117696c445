"""Visit a model's graphs, nodes, names and tensors, subgraphs included."""

from collections.abc import Iterable, Iterator

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

DEFAULT_DOMAIN = "ai.onnx"


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return _graphs_in(node.attribute)


def function_graphs(function: FunctionProto) -> Iterator[GraphProto]:
    """The graphs of a function's nodes, and those that are the defaults of its attributes."""
    for node in function.node:
        yield from subgraphs(node)
    yield from _graphs_in(function.attribute_proto)


def graphs_within(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph, then every graph nested in it."""
    yield graph
    for node in graph.node:
        for subgraph in subgraphs(node):
            yield from graphs_within(subgraph)


def nodes_in_order(graph: GraphProto) -> Iterator[tuple[GraphProto, NodeProto]]:
    """Each node of a sorted graph, with its own graph. A node follows those in its subgraphs."""
    for node in graph.node:
        for subgraph in subgraphs(node):
            yield from nodes_in_order(subgraph)
        yield graph, node


def all_graphs(model: ModelProto) -> Iterator[GraphProto]:
    """Every graph that inference can reach, those inside local functions too."""
    yield from graphs_within(model.graph)
    for function in model.functions:
        for graph in function_graphs(function):
            yield from graphs_within(graph)


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    for graph in all_graphs(model):
        yield from graph.node
    for function in model.functions:
        yield from function.node


def all_tensors(model: ModelProto) -> Iterator[tuple[str, TensorProto]]:
    """Every tensor in the file, with the name by which a reader would look for it."""
    graphs = list(all_graphs(model))
    for training in model.training_info:
        graphs += [*graphs_within(training.initialization), *graphs_within(training.algorithm)]
    for graph in graphs:
        for tensor in graph.initializer:
            yield tensor.name, tensor
        for sparse in graph.sparse_initializer:
            yield from ((sparse.values.name, part) for part in (sparse.values, sparse.indices))
        yield from _tensors_in_nodes(graph.node)
    for function in model.functions:
        yield from _tensors_in_nodes(function.node)
        for attribute in function.attribute_proto:
            yield from ((attribute.name, tensor) for tensor in _tensors_in(attribute))


def initializer_names(graph: GraphProto) -> set[str]:
    dense = {tensor.name for tensor in graph.initializer}
    return dense | {sparse.values.name for sparse in graph.sparse_initializer}


def defined_names(graph: GraphProto) -> set[str]:
    """The values that the graph itself defines, without those of its subgraphs."""
    made = {name for node in graph.node for name in node.output}
    return ({value.name for value in graph.input} | initializer_names(graph) | made) - {""}


def defining_graphs(graph: GraphProto) -> dict[str, GraphProto]:
    """The graph or subgraph that defines each value. Names must be unique."""
    return {name: scope for scope in graphs_within(graph) for name in defined_names(scope)}


def names_read(node: NodeProto) -> list[str]:
    """The values that a node needs: its inputs, and what its subgraphs take from outside."""
    names = [name for name in node.input if name]
    for subgraph in subgraphs(node):
        names += free_names(subgraph)
    return names


def free_names(graph: GraphProto) -> list[str]:
    """The values that a graph uses and does not define."""
    used = [name for node in graph.node for name in names_read(node)]
    used += [value.name for value in graph.output]
    defined = defined_names(graph)
    return [name for name in dict.fromkeys(used) if name not in defined]


def all_names(graph: GraphProto) -> set[str]:
    """Every value name that the graph or a subgraph defines, uses or describes."""
    names: set[str] = set()
    for scope in graphs_within(graph):
        names |= defined_names(scope)
        names.update(name for node in scope.node for name in node.input)
        names.update(value.name for value in (*scope.output, *scope.value_info))
    return names


def canonical_domain(domain: str) -> str:
    """The standard domain has two spellings. Nodes and schemas use the empty one."""
    return "" if domain == DEFAULT_DOMAIN else domain


def operator_name(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if canonical_domain(node.domain) else node.op_type


def opsets_of(owner: ModelProto | FunctionProto) -> dict[str, int]:
    """The imported version of each domain. The standard domain's key is `DEFAULT_DOMAIN`."""
    return {entry.domain or DEFAULT_DOMAIN: entry.version for entry in owner.opset_import}


def node_label(node: NodeProto) -> str:
    """A node as a message names it."""
    if node.name or not node.output:
        return f"{node.op_type} node `{node.name}`"
    return f"{node.op_type} node that produces `{node.output[0]}`"


def _graphs_in(attributes: Iterable[AttributeProto]) -> Iterator[GraphProto]:
    for attribute in attributes:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def _tensors_in_nodes(nodes: Iterable[NodeProto]) -> Iterator[tuple[str, TensorProto]]:
    for node in nodes:
        for attribute in node.attribute:
            for tensor in _tensors_in(attribute):
                yield (node.output[0] if node.output else node.name), tensor


def _tensors_in(attribute: AttributeProto) -> Iterator[TensorProto]:
    if attribute.type in (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT):
        return  # the common kinds, skipped quickly
    if attribute.HasField("t"):
        yield attribute.t
    yield from attribute.tensors
    single = [attribute.sparse_tensor] if attribute.HasField("sparse_tensor") else []
    for sparse in (*single, *attribute.sparse_tensors):
        yield from (sparse.values, sparse.indices)
