"""The steps `toposort`, `unique_node_names` and `prune`."""

from collections import Counter

from onnxgate.domain.errors import counted, quoted
from onnxgate.domain.steps import Prune, Toposort, UniqueNodeNames
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.pruning import prune_model
from onnxgate_workers.engine.graph.unique_names import number_duplicate_nodes
from onnxgate_workers.engine.graph.weight_storage import drop_unused_bytes
from onnxgate_workers.engine.steps.edit import Edit


def toposort(edit: Edit, step: Toposort) -> None:
    sort_model(edit.model.proto)


def prune(edit: Edit, step: Prune) -> None:
    if removed := prune_model(edit.model.proto):
        drop_unused_bytes(edit.model, edit.workspace.scratch)
        counts = ", ".join(counted(count, kind) for kind, count in removed.items())
        edit.notes.append(f"Removed what no output needs: {counts}.")


def unique_node_names(edit: Edit, step: UniqueNodeNames) -> None:
    model = edit.model.proto
    shared: Counter[str] = Counter()
    # Each function has names of its own.
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        shared += number_duplicate_nodes(nodes)
    if shared:
        edit.notes.append(f"Numbered {counted(shared.total(), 'node')} called {quoted(shared)}.")
