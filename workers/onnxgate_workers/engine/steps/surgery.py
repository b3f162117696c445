"""The steps that change single nodes and weights."""

from collections import Counter
from collections.abc import Sequence

from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from onnxgate.domain.errors import StepRefused, quoted
from onnxgate.domain.steps import (
    InsertNode,
    RemoveNode,
    RenameNodes,
    ReplaceNode,
    SetAttribute,
    SetInitializer,
)
from onnxgate.domain.steps.literals import NewNode
from onnxgate_workers.engine.graph.dataflow import producer_index, values_read
from onnxgate_workers.engine.graph.initializers import add_weight
from onnxgate_workers.engine.graph.interface import dtype_name, port_of
from onnxgate_workers.engine.graph.opsets import import_domain, schema_of
from onnxgate_workers.engine.graph.rewiring import insert_nodes, remove_where, replace_name, rewire
from onnxgate_workers.engine.graph.search import (
    NodeLocation,
    Scopes,
    find_node,
    find_nodes,
    find_value,
    require_known,
)
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.value_info import refresh_types, types_in
from onnxgate_workers.engine.graph.walk import (
    defined_names,
    graphs_within,
    initializer_names,
    names_read,
    node_label,
)
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.literals import build_array, build_attribute, build_node
from onnxgate_workers.engine.values import Array, value_digest


def replace_node(edit: Edit, step: ReplaceNode) -> None:
    location = find_node(edit.model.proto.graph, step.name)
    old = NodeProto()
    old.CopyFrom(location.node)
    del location.graph.node[location.index]
    made = [name for spec in step.nodes for name in spec.outputs if name]
    if lost := (set(old.output) - set(made)) & values_read(location.graph):
        raise StepRefused(
            f"The {node_label(old)} produces {quoted(sorted(lost))}, which is still read. One of "
            "the new nodes must produce it."
        )
    nodes = _build_nodes(edit, location.scopes, step.nodes)
    insert_nodes(location.graph, location.index, nodes)
    if nodes != [old]:
        edit.notes += refresh_types(edit.model, [*made, *old.output])


def insert_node(edit: Edit, step: InsertNode) -> None:
    name = step.before or step.after
    assert name is not None
    scopes = find_value(edit.model.proto.graph, name)
    graph = scopes[-1]
    producer = producer_index(graph, name)
    is_output = any(value.name == name for value in graph.output)
    if producer is None and (step.before or (is_output and not step.consumers)):
        raise StepRefused(
            f"No node produces `{name}`, so the new node cannot take over that name. Insert "
            "`after` it, and if it is an output too, list the `consumers`."
        )
    names = NameAllocator(edit.model.proto)
    if producer is not None and (step.before or (is_output and not step.consumers)):
        source, result = names.value(f"{name}_before_{step.op_type}"), name
        replace_name(graph.node[producer].output, name, source)
    else:
        source, result = name, names.value(f"{name}_after_{step.op_type}")
        rewire(_consumers(graph, name, step), name, result)
    spec = NewNode(
        inputs=[source, *step.extra_inputs],
        outputs=[result],
        **{key: getattr(step, key) for key in ("op_type", "attributes", "name", "domain")},
    )
    insert_nodes(graph, 0 if producer is None else producer + 1, _build_nodes(edit, scopes, [spec]))
    edit.notes.append(f"The new {step.op_type} node reads `{source}` and produces `{result}`.")
    edit.notes += refresh_types(edit.model, [result])


def remove_node(edit: Edit, step: RemoveNode) -> None:
    location = find_node(edit.model.proto.graph, step.name)
    node, graph = location.node, location.graph
    outputs, read = list(node.output), values_read(graph)
    if needed := [name for name in outputs[1:] if name in read]:
        raise StepRefused(
            f"The {node_label(node)} also produces {quoted(needed)}, which is still read. Use "
            "`replace_node`."
        )
    changed = list(outputs)
    if outputs and outputs[0] in read:
        if step.input >= len(node.input) or not node.input[step.input]:
            raise StepRefused(
                f"The {node_label(node)} has no input {step.input} to pass on to those that read "
                f"`{outputs[0]}`."
            )
        changed += [name for n in graph.node if outputs[0] in names_read(n) for name in n.output]
        _bypass(edit, location, node.input[step.input], outputs[0])
    else:
        del graph.node[location.index]
    edit.notes += refresh_types(edit.model, changed)


def set_attribute(edit: Edit, step: SetAttribute) -> None:
    model = edit.model.proto
    node = find_node(model.graph, step.node).node
    present = next((known for known in node.attribute if known.name == step.name), None)
    if step.value is None:
        schema = schema_of(model, node)
        declared = schema.attributes.get(step.name) if schema else None
        if declared and declared.required:
            raise StepRefused(f"The {node_label(node)} requires `{step.name}`.")
        if present is None and declared is None:
            raise StepRefused(f"The {node_label(node)} has no attribute `{step.name}`.")
        if not remove_where(node.attribute, lambda known: known.name == step.name):
            return
    else:
        attribute = build_attribute(model, node, step.name, step.value)
        if present is None:
            node.attribute.append(attribute)
        elif present == attribute or (
            present.HasField("t")
            and _has_values(edit, present.t, numpy_helper.to_array(attribute.t))
        ):
            return
        else:
            present.CopyFrom(attribute)
    edit.notes += refresh_types(edit.model, node.output)


def set_initializer(edit: Edit, step: SetInitializer) -> None:
    model, name = edit.model.proto, step.name
    is_new = name not in set().union(*map(defined_names, graphs_within(model.graph)))
    graph = model.graph if is_new else find_value(model.graph, name)[-1]
    old = next((tensor for tensor in graph.initializer if tensor.name == name), None)
    if old is None and not is_new:
        _require_plain_input(edit, graph, name)
    known = types_in(graph).get(name)
    dtype = dtype_name(known.tensor_type.elem_type) if known and not is_new else None
    array = build_array(step, f"weight `{name}`", dtype)
    if old is not None and _has_values(edit, old, array):
        return
    tensor = numpy_helper.from_array(array, name)
    kind = helper.make_tensor_type_proto(tensor.data_type, array.shape)
    for value in graph.input:
        port = port_of(value)
        fits = port.dtype == dtype_name(tensor.data_type) and port.accepts(array.shape)
        if value.name == name and not fits:
            if old is None:
                raise StepRefused(f"Input `{name}` is {port}, and the values are not.")
            value.type.CopyFrom(kind)
    if old is None:
        add_weight(model, tensor)
    else:
        tensor.metadata_props.extend(old.metadata_props)
        if old.HasField("doc_string"):
            tensor.doc_string = old.doc_string
        old.CopyFrom(tensor)
    if is_new:
        edit.notes.append(f"Added the weight `{name}`, which the graph did not have.")
    edit.notes += refresh_types(edit.model, [name])


def rename_nodes(edit: Edit, step: RenameNodes) -> None:
    graph = edit.model.proto.graph
    nodes = [location.node for location in find_nodes(graph, step.names)]
    for node, new in zip(nodes, step.names.values(), strict=True):
        node.name = new
    name_counts = Counter(node.name for scope in graphs_within(graph) for node in scope.node)
    for node, (old, new) in zip(nodes, step.names.items(), strict=True):
        if node.name != new:
            raise StepRefused(f"The node `{old}` would be called both `{new}` and `{node.name}`.")
        if name_counts[new] > 1:
            raise StepRefused(
                f"{name_counts[new]} nodes would be called `{new}`. Use distinct names."
            )


def _build_nodes(edit: Edit, scopes: Scopes, specs: Sequence[NewNode]) -> list[NodeProto]:
    """Nodes that read only values in scope, and make only values that nothing else does."""
    model = edit.model.proto
    visible = set().union(*map(defined_names, scopes))
    taken = visible.union(*map(defined_names, graphs_within(scopes[-1])))
    for name in (name for spec in specs for name in spec.outputs if name):
        if name in taken:
            raise StepRefused(f"There is a value `{name}` already. Give the new one another name.")
        taken.add(name)
        visible.add(name)
    require_known("value", (name for spec in specs for name in spec.inputs if name), visible)
    names = NameAllocator(model)
    for name in (spec.name for spec in specs if spec.name):
        if names.node(name) != name:
            raise StepRefused(f"There is a node `{name}` already. Give the new one another name.")
    for spec in specs:
        edit.notes += import_domain(model, spec.domain)
    return [build_node(model, spec, spec.name or names.node(spec.op_type)) for spec in specs]


def _consumers(graph: GraphProto, name: str, step: InsertNode) -> list[NodeProto]:
    if step.consumers is None:
        if name not in values_read(graph):
            raise StepRefused(f"Nothing reads `{name}`, so a node after it would do nothing.")
        return list(graph.node)
    nodes = [location.node for location in find_nodes(graph, step.consumers)]
    for node in nodes:
        if name not in names_read(node):
            raise StepRefused(f"The {node_label(node)} does not read `{name}`.")
    return nodes


def _bypass(edit: Edit, location: NodeLocation, source: str, result: str) -> None:
    graph = location.graph
    outputs = {value.name for value in graph.output}
    producer = producer_index(graph, source)
    if result not in outputs:
        del graph.node[location.index]
        rewire(graph.node, result, source)
    elif producer is not None and source not in outputs:
        # The output keeps its name, so the node before takes that name over.
        replace_name(graph.node[producer].output, source, result)
        del graph.node[location.index]
        rewire(graph.node, source, result)
        remove_where(graph.value_info, lambda value: value.name == source)
    elif location.node.op_type == "Identity":
        raise StepRefused(
            f"The {node_label(location.node)} is needed so that `{source}` and the output "
            f"`{result}` both keep their names."
        )
    else:
        location.node.CopyFrom(helper.make_node("Identity", [source], [result], location.node.name))
        edit.notes.append(f"An Identity stays, so that the output `{result}` keeps its name.")


def _require_plain_input(edit: Edit, graph: GraphProto, name: str) -> None:
    if (producer := producer_index(graph, name)) is not None:
        node = graph.node[producer]
        step_to_use = "set_attribute" if node.op_type == "Constant" else "replace_node"
        raise StepRefused(
            f"`{name}` is not a weight: a {node.op_type} node produces it. Use `{step_to_use}`."
        )
    if name in initializer_names(graph) or graph is not edit.model.proto.graph:
        raise StepRefused(f"`{name}` is a sparse weight or a subgraph's input, and cannot be set.")


def _has_values(edit: Edit, tensor: TensorProto, array: Array) -> bool:
    if tuple(tensor.dims) != array.shape:
        return False
    try:
        return value_digest(edit.model.array(tensor)) == value_digest(array)
    except (ValueError, TypeError, KeyError):
        return False  # damaged values, which the step is there to replace
