"""The step `transpose_around`."""

from collections.abc import Sequence

from onnx import ModelProto, NodeProto, helper

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.steps import TransposeAround
from onnxgate_workers.engine.graph.opsets import schema_of
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.rewiring import insert_nodes, remove_where
from onnxgate_workers.engine.graph.search import NodeLocation, find_node
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.value_info import infer_types, rank_of, types_in
from onnxgate_workers.engine.graph.walk import node_label, operator_name
from onnxgate_workers.engine.steps.edit import Edit

#: Operators that work along one `axis` and keep the rank, with the number of their data inputs.
_ALONG_AN_AXIS: dict[str, int | None] = {
    "ArgMax": 1,
    "ArgMin": 1,
    "Concat": None,
    "GatherElements": 2,
    "Hardmax": 1,
    "LogSoftmax": 1,
    "LpNormalization": 1,
    "ScatterElements": 3,
    "Softmax": 1,
    "Split": 1,
    "TopK": 1,
}
_FLATTENING_BEFORE_13 = ("Hardmax", "LogSoftmax", "Softmax")
_ELEMENTWISE = frozenset(
    {"Abs", "Add", "Cast", "Clip", "Div", "Erf", "Exp", "Gelu", "Identity", "LeakyRelu", "Log"}
    | {"Max", "Min", "Mul", "Neg", "Pow", "Relu", "Sigmoid", "Sqrt", "Sub", "Sum", "Tanh", "Where"}
)


def transpose_around(edit: Edit, step: TransposeAround) -> None:
    model, perm = edit.model.proto, step.perm
    location = find_node(model.graph, step.node)
    if perm == sorted(perm):
        return
    if operator_name(location.node) in _ALONG_AN_AXIS:
        _move_axis(model, location.node, perm)
    elif operator_name(location.node) not in _ELEMENTWISE:
        raise StepRefused(
            f"The {node_label(location.node)} is not known to work on transposed data. Common "
            f"elementwise operators are, and so are {', '.join(_ALONG_AN_AXIS)}. Use "
            "`replace_node`."
        )
    sort_model(model)
    location = find_node(model.graph, step.node)
    node, names = location.node, NameAllocator(model)

    def transpose(source: str, result: str, order: Sequence[int]) -> NodeProto:
        name = names.node(f"{node.name or node.op_type}_Transpose")
        return helper.make_node("Transpose", [source], [result], name, perm=order)

    before, after = [], []
    for position in _data_inputs(edit, location, step):
        source = node.input[position]
        node.input[position] = names.value(f"{source}_transposed")
        before.append(transpose(source, node.input[position], perm))
    inverse = [perm.index(axis) for axis in range(len(perm))]
    for position, result in enumerate(node.output):
        if result:
            node.output[position] = names.value(f"{result}_transposed")
            after.append(transpose(node.output[position], result, inverse))
    insert_nodes(location.graph, location.index + 1, after)
    insert_nodes(location.graph, location.index, before)


def _move_axis(model: ModelProto, node: NodeProto, perm: Sequence[int]) -> None:
    if (schema := schema_of(model, node)) is None:
        raise StepRefused(f"The model's opset has no {node.op_type}.")
    if node.op_type in _FLATTENING_BEFORE_13 and schema.since_version < 13:
        raise StepRefused(
            f"Before opset 13, the {node_label(node)} works on all axes from its own on. Apply "
            "`convert_opset` first."
        )
    stated = {attribute.name: attribute.i for attribute in node.attribute}
    if not stated.get("keepdims", 1):
        raise StepRefused(f"The {node_label(node)} drops its axis, so `perm` cannot be undone.")
    axis = stated.get("axis", schema.attributes["axis"].default_value.i)
    if not -len(perm) <= axis < len(perm):
        raise StepRefused(f"The {node_label(node)} works on axis {axis}, which {perm} lacks.")
    remove_where(node.attribute, lambda attribute: attribute.name == "axis")
    node.attribute.append(helper.make_attribute("axis", perm.index(axis % len(perm))))


def _data_inputs(edit: Edit, location: NodeLocation, step: TransposeAround) -> list[int]:
    """The positions of the inputs to transpose. Scalars need none."""
    node = location.node
    inferred = find_node(infer_types(edit.model).graph, step.node)
    types = {name: kind for scope in inferred.scopes for name, kind in types_in(scope).items()}
    positions = []
    for position, name in enumerate(node.input[: _ALONG_AN_AXIS.get(node.op_type)]):
        rank = rank_of(types.get(name))
        if rank not in (None, 0, len(step.perm)):
            raise StepRefused(
                f"Input `{name}` of the {node_label(node)} has {rank} axes, and `perm` has "
                f"{len(step.perm)}."
            )
        if name and rank != 0:
            positions.append(position)
    if not positions:
        raise StepRefused(f"The {node_label(node)} reads only scalars.")
    return positions
