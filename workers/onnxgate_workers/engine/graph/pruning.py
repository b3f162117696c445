"""Remove the nodes and weights that no output needs."""

from collections import Counter

from onnx import GraphProto, ModelProto

from onnxgate_workers.engine.graph.dataflow import needed_values
from onnxgate_workers.engine.graph.initializers import MIN_IR_FOR_UNLISTED_WEIGHTS
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.walk import (
    all_names,
    defined_names,
    graphs_within,
    initializer_names,
    nodes_in_order,
    subgraphs,
)


def prune_model(model: ModelProto) -> Counter[str]:
    """Return how many nodes, weights and sparse weights were removed."""
    removed = _prune(model.graph, _used_in_training(model))
    if model.ir_version < MIN_IR_FOR_UNLISTED_WEIGHTS:
        removed += _prune_listed_weights(model.graph)
    return removed


def remove_unread(graph: GraphProto, names: set[str]) -> None:
    """Remove those of the values that nothing reads, in a sorted graph with unique names."""
    read = {value.name for scope in graphs_within(graph) for value in scope.output}
    for _, node in reversed(list(nodes_in_order(graph))):
        if not names.intersection(node.output) or read.intersection(node.output):
            read.update(node.input, node.output)
    unread = names - read
    for scope in graphs_within(graph):
        remove_where(scope.node, lambda node: not unread.isdisjoint(node.output))
        remove_where(scope.initializer, lambda tensor: tensor.name in unread)
        remove_where(scope.value_info, lambda value: value.name in unread)


def _used_in_training(model: ModelProto) -> set[str]:
    """What training reads or updates, though inference may not."""
    kept: set[str] = set()
    for training in model.training_info:
        kept |= all_names(training.algorithm)
        kept |= {b.key for b in (*training.initialization_binding, *training.update_binding)}
    return kept


def _prune(graph: GraphProto, kept: set[str]) -> Counter[str]:
    removed: Counter[str] = Counter()
    for node in graph.node:  # inner graphs first: their dead nodes keep outer values alive
        for subgraph in subgraphs(node):
            removed += _prune(subgraph, set())
    before = defined_names(graph)
    needed = needed_values(graph, kept.union(value.name for value in graph.output))
    removed["node"] += remove_where(graph.node, lambda node: needed.isdisjoint(node.output))
    needed.update(value.name for value in graph.input)
    for note in graph.quantization_annotation:
        if note.tensor_name in needed:
            needed.update(entry.value for entry in note.quant_parameter_tensor_names)
    removed["weight"] += remove_where(graph.initializer, lambda t: t.name not in needed)
    removed["sparse weight"] += remove_where(
        graph.sparse_initializer, lambda sparse: sparse.values.name not in needed
    )
    gone = before - defined_names(graph)
    remove_where(graph.value_info, lambda value: value.name in gone)
    remove_where(graph.quantization_annotation, lambda note: note.tensor_name in gone)
    return +removed


def _prune_listed_weights(graph: GraphProto) -> Counter[str]:
    """Weights that are inputs only because the format demanded it are no interface."""
    unused = initializer_names(graph) - needed_values(graph, (v.name for v in graph.output))
    remove_where(graph.input, lambda value: value.name in unused)
    return +Counter(weight=remove_where(graph.initializer, lambda t: t.name in unused))
