"""Decide which operands of which nodes become float16."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from onnx import ModelProto, NodeProto, TensorProto

from onnxgate_workers.engine.graph.element_types import Operand, operands
from onnxgate_workers.engine.graph.walk import (
    graphs_within,
    names_read,
    nodes_in_order,
    operator_name,
    opsets_of,
    subgraphs,
)

FLOAT, FLOAT16 = TensorProto.FLOAT, TensorProto.FLOAT16

#: Their schemas allow float16, but it ruins their results or onnxruntime cannot run it.
_ALWAYS_FLOAT32 = frozenset(
    {"BitCast", "CumSum", "DequantizeLinear", "Max", "Min", "QuantizeLinear", "RandomUniformLike"}
    | {"MeanVarianceNormalization", "Range", "RoiAlign", "TopK", "Upsample"}
    | {"ai.onnx.ml.TreeEnsemble"}
)
_SCATTERS = frozenset({"ScatterElements", "ScatterND"})
#: They compute nothing, so they stay float32 if a reader of their result does.
_PASS_THROUGH = frozenset(
    {"Cast", "Concat", "ConstantOfShape", "Expand", "Flatten", "Identity", "Reshape", "Slice"}
    | {"Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
#: The inputs that decide the size of a result, which rounding would change.
_SIZE_INPUTS = {
    "OneHot": slice(0, 2),
    "Range": slice(0, None),
    "Resize": slice(1, None),
    "Upsample": slice(1, None),
}
_REAL_TYPES = (FLOAT, FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)


class Conversion(NamedTuple):
    """A node, with the positions of its inputs and outputs that become float16."""

    node: NodeProto
    inputs: list[int]
    outputs: list[int]


def plan_conversions(
    model: ModelProto,
    types: Mapping[str, int],
    constants: Mapping[str, TensorProto],
    kept: Collection[str],
) -> list[Conversion]:
    """Plan for each node of a sorted model with unique names. `kept` holds nodes' outputs."""
    nodes, opsets = [node for _, node in nodes_in_order(model.graph)], opsets_of(model)
    sizes = _size_arithmetic(nodes, types, constants)
    needs_float32 = {value.name for scope in graphs_within(model.graph) for value in scope.output}
    plan = []
    for node in reversed(nodes):
        passes_through = operator_name(node) in _PASS_THROUGH
        stays = _must_stay(node, types) or any(
            name in kept or name in sizes or (passes_through and name in needs_float32)
            for name in node.output
        )
        conversion = Conversion(node, [], []) if stays else _convert(node, opsets, types)
        if not reads_any_precision(node, types):
            needs_float32.update(n for i, n in enumerate(node.input) if i not in conversion.inputs)
        plan.append(conversion)
    return plan[::-1]


def reads_any_precision(node: NodeProto, types: Mapping[str, int]) -> bool:
    """Whether a node can read its input as it is, in float16 or in float32."""
    operator = operator_name(node)
    return operator in ("Shape", "Size") or (
        operator == "Cast" and types.get(node.output[0]) == FLOAT16
    )


def _must_stay(node: NodeProto, types: Mapping[str, int]) -> bool:
    operator = operator_name(node)
    if operator in _SCATTERS:  # onnxruntime has no reductions for float16
        return any(a.name == "reduction" and a.s != b"none" for a in node.attribute)
    if operator in ("Cast", "CastLike") and types.get(node.output[0]) != FLOAT:
        return True
    has_container = any(types.get(name) == 0 for name in (*node.input, *node.output))
    return has_container or operator in _ALWAYS_FLOAT32 or reads_any_precision(node, types)


def _convert(node: NodeProto, opsets: Mapping[str, int], types: Mapping[str, int]) -> Conversion:
    """Convert each type variable that is float32 now, and that the schema lets be float16."""
    inputs, outputs = operands(node, opsets)
    sizes = range(len(node.input))[_SIZE_INPUTS.get(operator_name(node), slice(0))]
    # Elsewhere, only an input can change an output's type.
    deciding = [*inputs, *outputs] if node.op_type in ("Cast", "ConstantOfShape") else inputs
    variables = {operand.variable for operand in deciding if _could_convert(operand, types)}
    if any(_could_convert(o, types) and o.variable not in variables for o in outputs):
        return Conversion(node, [], [])  # the schema does not say which type that output would get
    variables -= {operand.variable for operand in inputs if operand.position in sizes}

    def positions(side: list[Operand]) -> list[int]:
        return [operand.position for operand in side if operand.variable in variables]

    return Conversion(node, positions(inputs), positions(outputs))


def _could_convert(operand: Operand, types: Mapping[str, int]) -> bool:
    return types.get(operand.name) == FLOAT and FLOAT16 in operand.allowed


def _size_arithmetic(
    nodes: list[NodeProto], types: Mapping[str, int], constants: Mapping[str, TensorProto]
) -> set[str]:
    """The float32 values from which sizes are computed, or integers that no weight affects."""
    learned = {n for n, t in constants.items() if len(t.dims) > 1 and math.prod(t.dims) > 1}
    for node in nodes:
        if any(name in learned and types.get(name) in _REAL_TYPES for name in names_read(node)):
            learned.update(node.output)
    pending: list[str] = []
    sources = defaultdict(list)
    for node in nodes:
        operator = operator_name(node)
        pending += node.input[_SIZE_INPUTS.get(operator, slice(0))]
        if operator in ("Cast", "CastLike") and types.get(node.output[0]) not in _REAL_TYPES:
            pending += {node.input[0]} - learned
        for value, source in _flows(node):
            sources[value].append(source)
    sizes: set[str] = set()
    for name in pending:  # grows while it is read
        if name not in sizes and types.get(name) == FLOAT:
            sizes.add(name)
            pending += sources[name]
    return sizes


def _flows(node: NodeProto) -> Iterator[tuple[str, str]]:
    """Each value that a node gives, to its readers or to its subgraph, with each of its sources."""
    if not (bodies := list(subgraphs(node))):
        yield from product(node.output, node.input)
    skipped = int(node.op_type == "Loop")  # its body also reads the count, and gives a condition
    for body in bodies:
        inputs, outputs = ([value.name for value in side] for side in (body.input, body.output))
        yield from zip(node.output, outputs[skipped:], strict=False)
        yield from zip(inputs, node.input, strict=False)
        yield from zip(inputs[skipped:], outputs, strict=False)
