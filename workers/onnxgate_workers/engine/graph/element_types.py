"""The element type of each value, and the types that each operand of a node may have.

onnx's inference stops at onnxruntime's own operators, so their schemas are read here too.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import onnx
from onnx import NodeProto, TensorProto, helper
from onnxruntime.capi import _pybind_state

from onnxgate_workers.engine.graph.model import OnnxModel
from onnxgate_workers.engine.graph.value_info import infer_types, types_in
from onnxgate_workers.engine.graph.walk import (
    DEFAULT_DOMAIN,
    canonical_domain,
    graphs_within,
    nodes_in_order,
    opsets_of,
    subgraphs,
)

_TENSOR_TYPES = {f"tensor({name.lower()})": number for name, number in TensorProto.DataType.items()}


class Operand(NamedTuple):
    """An input or output of a node."""

    name: str
    position: int
    variable: str
    """Operands with the same type variable have the same type."""
    allowed: frozenset[int]


_Formals = list[tuple[str, frozenset[int]]]


def operands(node: NodeProto, opsets: Mapping[str, int]) -> tuple[list[Operand], list[Operand]]:
    """A node's inputs and outputs. Both are empty if it has a subgraph, or no known schema."""
    version = min(opsets.get(node.domain or DEFAULT_DOMAIN, 1), 2**31 - 1)
    if any(True for _ in subgraphs(node)):
        return [], []
    inputs, outputs = _formals(canonical_domain(node.domain), node.op_type, version)
    return _bind(node.input, inputs), _bind(node.output, outputs)


def element_types(model: OnnxModel) -> dict[str, int]:
    """The types of a sorted model whose names are unique. Those that onnx misses are recorded.

    A value that is no tensor has the type 0, and one of unknown type is left out.
    """
    graph, opsets = model.proto.graph, opsets_of(model.proto)
    types: dict[str, int] = {}
    while True:
        for scope in graphs_within(infer_types(model).graph):
            types |= {name: kind.tensor_type.elem_type for name, kind in types_in(scope).items()}
        known = len(types)
        for scope, node in nodes_in_order(graph):
            if any(name not in types for name in node.output):
                for name, kind in _types_by_schema(node, opsets, types):
                    types[name] = kind
                    scope.value_info.append(helper.make_tensor_value_info(name, kind, None))
        if len(types) == known:
            return types


def _types_by_schema(
    node: NodeProto, opsets: Mapping[str, int], types: Mapping[str, int]
) -> Iterator[tuple[str, int]]:
    inputs, outputs = operands(node, opsets)
    bound = {given.variable: types[given.name] for given in inputs if types.get(given.name)}
    for output in (output for output in outputs if output.name not in types):
        if output.variable in bound:
            yield output.name, bound[output.variable]
        elif len(output.allowed) == 1 and any(output.allowed):
            yield output.name, min(output.allowed)


def _bind(names: Sequence[str], formals: _Formals) -> list[Operand]:
    """The last formal parameter also stands for any further operands."""
    return [
        Operand(name, position, *formals[min(position, len(formals) - 1)])
        for position, name in enumerate(names)
        if name and formals
    ]


@cache
def _formals(domain: str, op_type: str, version: int) -> tuple[_Formals, _Formals]:
    def described(formals: Sequence[Any], variable: str) -> _Formals:
        return [
            (getattr(formal, variable), frozenset(_TENSOR_TYPES.get(t, 0) for t in formal.types))
            for formal in formals
        ]

    if onnx.defs.has(op_type, version, domain):
        schema = onnx.defs.get_schema(op_type, version, domain)
        return described(schema.inputs, "type_str"), described(schema.outputs, "type_str")
    for own in _pybind_state.get_all_operator_schema():
        if (own.domain, own.name) == (domain, op_type) and own.since_version <= version:
            return described(own.inputs, "typeStr"), described(own.outputs, "typeStr")
    return [], []
