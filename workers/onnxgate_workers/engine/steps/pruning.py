"""Remove what no output needs."""

from collections import Counter
from collections.abc import Collection, Iterable

from onnx import GraphProto, ModelProto

from onnxgate.domain.errors import counted
from onnxgate_workers.engine.graph.walk import (
    all_names,
    defined_names,
    initializer_names,
    names_read,
    subgraphs,
)
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.graphs import IR_WITH_PRIVATE_WEIGHTS, remove_where
from onnxgate_workers.engine.steps.storage import drop_unused_bytes


def needed_values(
    graph: GraphProto, wanted: Iterable[str], given: Collection[str] = ()
) -> set[str]:
    """The wanted values and all that they are made from, back to the given ones."""
    makers = {name: node for node in graph.node for name in node.output}
    needed = set(wanted)
    pending = list(needed)
    while pending:
        name = pending.pop()
        if name in makers and name not in given:
            new = set(names_read(makers[name])) - needed
            needed |= new
            pending += new
    return needed


def remove_dead(edit: Edit) -> None:
    model = edit.model.proto
    removed = _prune(model.graph, _kept_by_force(model))
    if model.ir_version < IR_WITH_PRIVATE_WEIGHTS:
        removed += _prune_listed_weights(model.graph)
    if removed:
        drop_unused_bytes(edit)
        counts = ", ".join(counted(count, kind) for kind, count in removed.items())
        edit.notes.append(f"Removed what no output needs: {counts}.")


def _kept_by_force(model: ModelProto) -> set[str]:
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
