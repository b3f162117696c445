"""Read from a graph what selects each If branch, and make a copy that says which were taken."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from onnxgate_workers.engine.goldens.input_hints import ValueGraph
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.walk import all_nodes, graphs_within, subgraphs

#: The further output of a traced model: for each branch, whether it ran.
BRANCHES = "onnxgate.branches"

_COMPARISONS = frozenset({"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"})
_READ_SHAPES = frozenset({"Shape", "Size"})
_MAX_CONSTANTS = 8


@dataclass
class Conditions:
    """By input, the constants that an If compares with something that comes from it."""

    on_values: dict[str, set[float]] = field(default_factory=dict)
    on_sizes: dict[str, set[int]] = field(default_factory=dict)
    sizes_inside: set[int] = field(default_factory=set)
    """The sizes that the branches' own constants mention, which an input may need there."""


def conditions_of(model: OnnxModel) -> Conditions:
    found = Conditions()
    if not (ifs := [node for node in all_nodes(model.proto) if node.op_type == "If"]):
        return found
    graph, inputs = ValueGraph(model), {port.name for port in model.signature.inputs}
    for node in ifs:
        for operand, constants in _comparisons(graph, node.input[0]):
            for name, by_shape in _sources(graph, operand):
                if name in inputs and by_shape:
                    found.on_sizes.setdefault(name, set()).update(int(c) for c in constants)
                elif name in inputs:
                    found.on_values.setdefault(name, set()).update(constants)
        found.sizes_inside.update(_sizes_inside(graph, node))
    return found


def _comparisons(graph: ValueGraph, condition: str) -> Iterator[tuple[str, list[float]]]:
    """Each value that a condition tests, and what with. A flag is tested against 0 and 1."""
    pending, seen = [condition], {condition}
    while pending:
        node = graph.producers.get(name := pending.pop())
        if node is None:
            yield name, [0, 1]
        elif node.op_type in _COMPARISONS:
            for operand, other in (node.input, node.input[::-1]):
                yield operand, graph.numbers(other)[:_MAX_CONSTANTS] or [0]
        elif node.op_type not in _READ_SHAPES:
            pending += [each for each in node.input if each not in seen]
            seen.update(node.input)


def _sources(graph: ValueGraph, name: str) -> Iterator[tuple[str, bool]]:
    """The values that one comes from, and whether it reads only their shapes."""
    pending = [(name, False)]
    seen = set(pending)
    while pending:
        name, by_shape = pending.pop()
        if (node := graph.producers.get(name)) is None:
            yield name, by_shape
            continue
        earlier = {(each, by_shape or node.op_type in _READ_SHAPES) for each in node.input}
        pending += sorted(earlier - seen)
        seen |= earlier


def _sizes_inside(graph: ValueGraph, node: NodeProto) -> Iterator[int]:
    inner = (n for branch in subgraphs(node) for g in graphs_within(branch) for n in g.node)
    for name in {name for each in inner for name in each.input}:
        if (tensor := graph.constants.get(name)) is not None:
            yield from tensor.dims
            if tensor.data_type == TensorProto.INT64:
                yield from map(int, graph.numbers(name)[:_MAX_CONSTANTS])


def traced(model: OnnxModel) -> OnnxModel | None:
    """The model with the output `BRANCHES`. None if it has no If outside of loops."""
    if not (total := 2 * _count_ifs(model.proto.graph)):
        return None
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    _trace(proto.graph, BRANCHES, np.zeros(total, np.float32), count())
    return OnnxModel(proto, model.payloads, model.data_files)


def _count_ifs(graph: GraphProto) -> int:
    ifs = (node for node in graph.node if node.op_type == "If")
    return sum(1 + sum(map(_count_ifs, subgraphs(node))) for node in ifs)


def _trace(graph: GraphProto, output: str, own: np.ndarray, numbers: Iterator[int]) -> None:
    """Give a graph an output that adds its own mark to those of the branches that it takes."""
    parts = [f"{output}.own"]
    for node in graph.node:
        if node.op_type == "If":
            for branch in subgraphs(node):
                number = next(numbers)
                mark = (np.arange(len(own)) == number).astype(np.float32)
                _trace(branch, f"{BRANCHES}.{number}", mark, numbers)
            parts.append(f"{output}.if{len(parts)}")
            node.output.append(parts[-1])
    graph.node.append(
        helper.make_node("Constant", [], parts[:1], value=numpy_helper.from_array(own))
    )
    graph.node.append(helper.make_node("Sum", parts, [output]))
    graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, own.shape))
