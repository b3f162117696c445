"""The minimum that a file must meet to become a version. The gate checks the rest."""

from onnx import ModelProto

from onnxgate.domain.errors import Invalid, TooLarge
from onnxgate.domain.limits import Limits
from onnxgate_workers.engine.graph.model import OnnxModel
from onnxgate_workers.engine.graph.walk import all_names, all_nodes, function_graphs, subgraphs


def validate(model: OnnxModel, limits: Limits) -> None:
    depth = _depth(model.proto)
    if depth > limits.max_graph_depth:
        raise TooLarge(
            "graph_too_deep",
            f"Subgraphs are nested {depth} deep, and ONNXGATE_MAX_GRAPH_DEPTH allows "
            f"{limits.max_graph_depth}.",
        )
    names: list[str | bytes] = [*all_names(model.proto.graph)]
    names += [name for node in all_nodes(model.proto) for name in (node.op_type, node.domain)]
    names += [entry.domain for entry in model.proto.opset_import]
    if garbled := next((name for name in names if isinstance(name, bytes)), None):
        raise Invalid("not_onnx", f"The name {garbled!r} is not UTF-8, as ONNX requires.")
    model.weight_ranges()  # resolves every external data location


def _depth(model: ModelProto) -> int:
    level = [graph for node in model.graph.node for graph in subgraphs(node)]
    level += [graph for function in model.functions for graph in function_graphs(function)]
    depth = 0
    while level:
        level = [inner for graph in level for node in graph.node for inner in subgraphs(node)]
        depth += 1
    return depth
