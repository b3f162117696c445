"""Compute the values that depend only on constants, for libraries that need them stored."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.constants import add_initializer, constant_tensors
from onnxgate_workers.engine.graph.dataflow import needed_values
from onnxgate_workers.engine.graph.element_types import element_types
from onnxgate_workers.engine.graph.pruning import remove_unread
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.walk import nodes_in_order, operator_name
from onnxgate_workers.engine.steps.edit import Edit

#: What exporters put between a stored value and its reader. None of them makes it much larger.
_FOLDABLE = frozenset(
    {"Add", "Cast", "Concat", "Div", "Flatten", "Identity", "Mul", "Neg", "Pow", "ReduceL2"}
    | {"ReduceSum", "Reshape", "Shape", "Size", "Slice", "Split", "Sqrt", "Squeeze", "Sub"}
    | {"Transpose", "Unsqueeze"}
)


class Folded(NamedTuple):
    stored: dict[str, TensorProto]
    computed: dict[str, TensorProto]
    sources: set[str]
    """These values, and all that they are computed from."""


def fold(edit: Edit, model: OnnxModel, wanted: Collection[str]) -> Folded:
    """Those of the wanted values that are constant, in a sorted model with unique names."""
    constants = constant_tensors(model.proto.graph)
    known, graph = {"", *constants}, GraphProto(name="constants")
    for node in _foldable_nodes(model):
        if known.issuperset(node.input):
            known.update(node.output)
            graph.node.append(node)
    found = known.intersection(filter(None, wanted))
    sources = needed_values(graph, found) - {""}
    stored = {name: constants[name] for name in found & constants.keys()}
    if not (computed := sorted(found - constants.keys())):
        return Folded(stored, {}, sources)
    remove_where(graph.node, lambda node: sources.isdisjoint(node.output))
    for name in sorted(sources & constants.keys()):
        add_initializer(graph, name, constants[name])
    graph.output.extend(map(helper.make_empty_tensor_value_info, computed))
    proto = ModelProto(
        ir_version=model.proto.ir_version, opset_import=model.proto.opset_import, graph=graph
    )
    results = edit.runner(OnnxModel(proto, model.payloads, model.data_files)).run_raw({})
    return Folded(stored, {n: numpy_helper.from_array(a) for n, a in results.items()}, sources)


def store_folded(edit: Edit, model: OnnxModel, wanted: Collection[str]) -> None:
    """Let the readers of each wanted value read an initializer, if it is a computed constant."""
    graph, folded = model.proto.graph, fold(edit, model, wanted)
    if not folded.computed:
        return
    allocator = NameAllocator(model.proto)
    names = {name: allocator.value(f"{name}_constant") for name in folded.computed}
    for name, tensor in folded.computed.items():
        add_initializer(graph, names[name], tensor)
    for _, node in nodes_in_order(graph):
        node.input[:] = [names.get(name, name) for name in node.input]
    remove_unread(graph, folded.sources.union(names.values()))


def _foldable_nodes(model: OnnxModel) -> Iterator[NodeProto]:
    """A CastLike is given as a Cast, since it needs only the type of its second input."""
    nodes = [node for _, node in nodes_in_order(model.proto.graph)]
    types = element_types(model) if any(node.op_type == "CastLike" for node in nodes) else {}
    for node in nodes:
        if operator_name(node) in _FOLDABLE:
            yield node
        elif operator_name(node) == "CastLike" and (to := types.get(node.input[1])):
            yield helper.make_node("Cast", node.input[:1], node.output, to=to)
