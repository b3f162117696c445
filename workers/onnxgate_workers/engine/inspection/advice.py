"""Find what would make a model easier to serve. Each finding names the step that fixes it."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from onnx import GraphProto, NodeProto, TensorProto

from onnxgate.domain.errors import quoted
from onnxgate.domain.inspection.findings import Advice
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.dataflow import needed_values
from onnxgate_workers.engine.graph.interface import byte_count, text
from onnxgate_workers.engine.graph.skeleton import MIN_LIFTED_BYTES
from onnxgate_workers.engine.graph.walk import (
    all_tensors,
    graphs_within,
    initializer_names,
    operator_name,
)
from onnxgate_workers.engine.inspection.attributes import storage_of
from onnxgate_workers.engine.inspection.inference import with_inferred_types

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MAX_NAMES = 20
_MAX_NAMES_IN_MESSAGE = 3


class _ModelFacts:
    def __init__(self, model: OnnxModel) -> None:
        self.model = model
        self.signature = model.signature
        self.graphs = list(graphs_within(model.proto.graph))
        self.needed = [
            needed_values(graph, (value.name for value in graph.output)) for graph in self.graphs
        ]


def _fixed_batch(facts: _ModelFacts) -> list[str]:
    """A vector is as likely a setting as a batch, so only inputs of a higher rank count."""
    ports = facts.signature.inputs
    leading = {port.name: port.shape[0] for port in ports if port.shape and len(port.shape) > 1}
    sizes = set(leading.values())
    return list(leading) if len(sizes) == 1 and isinstance(sizes.pop(), int) else []


def _negative_dimensions(facts: _ModelFacts) -> list[str]:
    graph = facts.model.proto.graph
    return [
        value.name
        for value in (*graph.input, *graph.output)
        if any(dim.dim_value < 0 for dim in value.type.tensor_type.shape.dim)
    ]


def _awkward_names(facts: _ModelFacts) -> list[str]:
    ports = facts.signature.inputs + facts.signature.outputs
    return [port.name for port in ports if not _PLAIN_NAME.fullmatch(port.name)]


def _typed_lists(facts: _ModelFacts) -> list[str]:
    return [
        name
        for name, tensor in all_tensors(facts.model.proto)
        if tensor.data_type != TensorProto.STRING  # which has no raw form
        and storage_of(facts.model, tensor) == "typed_list"
        and byte_count(tensor) >= MIN_LIFTED_BYTES
    ]


def _initializer_inputs(facts: _ModelFacts) -> list[str]:
    return [port.name for port in facts.signature.optional_inputs]


def _dead_nodes(facts: _ModelFacts) -> list[str]:
    return [
        _label(node)
        for graph, needed in zip(facts.graphs, facts.needed, strict=True)
        for node in graph.node
        if needed.isdisjoint(node.output)
    ]


def _unused_weights(facts: _ModelFacts) -> list[str]:
    return [
        name
        for graph, needed in zip(facts.graphs, facts.needed, strict=True)
        for name in sorted(initializer_names(graph) - needed - {v.name for v in graph.input})
    ]


def _redundant_casts(facts: _ModelFacts) -> list[str]:
    if not any(node.op_type == "Cast" for graph in facts.graphs for node in graph.node):
        return []
    found = []
    for graph in graphs_within(with_inferred_types(facts.model.proto)[0].graph):
        casts = list(_removable(graph, "Cast"))
        read = {node.input[0] for node in casts}
        declared = (v for v in (*graph.input, *graph.value_info, *graph.output) if v.name in read)
        types = {value.name: value.type.tensor_type.elem_type for value in declared}
        types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
        found += [
            _label(node)
            for node in casts
            if any(a.name == "to" and a.i == types.get(node.input[0]) for a in node.attribute)
        ]
    return found


def _redundant_identities(facts: _ModelFacts) -> list[str]:
    return [_label(node) for graph in facts.graphs for node in _removable(graph, "Identity")]


class _Rule(NamedTuple):
    code: str
    find: Callable[[_ModelFacts], Sequence[str]]
    step: str
    finding: str
    fix: str


ADVICE_RULES = [
    _Rule(
        "fixed_batch",
        _fixed_batch,
        "dynamic_batch",
        "The first dimension is fixed, so a server cannot batch requests",
        "makes it dynamic",
    ),
    _Rule(
        "negative_dimension",
        _negative_dimensions,
        "set_shapes",
        "A dimension is a literal -1, which other tools take for a size",
        "gives it a name",
    ),
    _Rule(
        "awkward_name",
        _awkward_names,
        "standardize_names",
        "Input and output names that are not identifiers can break generated clients",
        "or `rename` changes them",
    ),
    _Rule(
        "typed_list_weights",
        _typed_lists,
        "pack_raw_data",
        "Weights stored as typed lists are slower to parse, and cannot be external data",
        "stores them as bytes",
    ),
    _Rule(
        "initializer_inputs",
        _initializer_inputs,
        "remove_initializer_inputs",
        "Weights listed as inputs keep a runtime from treating them as constants",
        "takes them off the list",
    ),
    _Rule("dead_nodes", _dead_nodes, "prune", "Nodes lead to no output", "removes them"),
    _Rule("unused_weights", _unused_weights, "prune", "Weights are never used", "removes them"),
    _Rule(
        "redundant_cast",
        _redundant_casts,
        "simplify",
        "Cast nodes convert to the type that they are given",
        "removes them",
    ),
    _Rule(
        "redundant_identity",
        _redundant_identities,
        "simplify",
        "Identity nodes only pass a value on",
        "removes them",
    ),
]


def advise(model: OnnxModel) -> list[Advice]:
    facts = _ModelFacts(model)
    found = ((rule, [text(name) for name in rule.find(facts)]) for rule in ADVICE_RULES)
    return [
        Advice(
            code=rule.code,
            message=(
                f"{rule.finding}: {quoted(names, _MAX_NAMES_IN_MESSAGE)}. "
                f"The step `{rule.step}` {rule.fix}."
            ),
            step=rule.step,
            names=names[:_MAX_NAMES],
            count=len(names),
        )
        for rule, names in found
        if names
    ]


def _removable(graph: GraphProto, operator: str) -> Iterator[NodeProto]:
    """Nodes of this operator, except those that give an output its name."""
    outputs = {value.name for value in graph.output}
    for node in graph.node:
        is_one = node.op_type == operator == operator_name(node)
        if is_one and node.input and outputs.isdisjoint(node.output):
            yield node


def _label(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)
