"""The steps `rename` and `standardize_names`."""

from collections.abc import Mapping, Sequence

from onnx import GraphProto, helper

from onnxgate.domain.contract import Term, standard_names
from onnxgate.domain.errors import StepRefused, quoted, suggestion
from onnxgate.domain.signature import Port
from onnxgate.domain.steps import Rename, StandardizeNames
from onnxgate.domain.steps.naming import refuse_merges
from onnxgate_workers.engine.graph.initializers import MIN_IR_FOR_UNLISTED_WEIGHTS
from onnxgate_workers.engine.graph.renaming import rename_values
from onnxgate_workers.engine.graph.unique_names import fresh_name
from onnxgate_workers.engine.graph.walk import all_names, defined_names
from onnxgate_workers.engine.steps.edit import Edit


def rename(edit: Edit, step: Rename) -> None:
    graph = edit.model.proto.graph
    known = defined_names(graph)
    for old in step.names:
        if old not in known:
            signature = edit.model.signature
            raise StepRefused(
                f"The graph has no value `{old}`.{suggestion(old, sorted(known))} Its inputs are "
                f"{quoted(port.name for port in signature.inputs)}, and its outputs "
                f"{quoted(port.name for port in signature.outputs)}."
            )
    _apply(edit, step.names)


def standardize_names(edit: Edit, step: StandardizeNames) -> None:
    signature = edit.model.signature
    if contract := edit.policy.contract:
        inputs = _contract_names("input", signature.inputs, contract.inputs or [])
        outputs = _contract_names("output", signature.outputs, contract.outputs or [])
    else:
        inputs = [f"input_{index}" for index in range(len(signature.inputs))]
        outputs = [f"output_{index}" for index in range(len(signature.outputs))]

    graph = edit.model.proto.graph
    names = {port.name: new for port, new in zip(signature.inputs, inputs, strict=True)}
    names |= {port.name: port.name for port in signature.optional_inputs}
    taken = all_names(graph) | {*inputs, *outputs}
    for index, new in enumerate(outputs):
        old = graph.output[index].name
        if names.get(old, new) != new:
            old = _split_output(edit, index, fresh_name(old, taken))
        names[old] = new
    _apply(edit, names)


def _contract_names(side: str, ports: Sequence[Port], terms: Sequence[Term]) -> list[str]:
    names = standard_names(side, list({port.name: port for port in ports}.values()), terms)
    return [names.get(port.name, port.name) for port in ports]


def _split_output(edit: Edit, index: int, name: str) -> str:
    """Give an output that shares its value with an input or another output a value of its own."""
    graph = edit.model.proto.graph
    shared = graph.output[index].name
    graph.node.append(helper.make_node("Identity", [shared], [name]))
    graph.output[index].name = name
    if shared in edit.output_keys and all(value.name != shared for value in graph.output):
        edit.output_keys[name] = edit.output_keys.pop(shared)
    elif shared in edit.output_keys:
        edit.output_keys[name] = edit.output_keys[shared]
    edit.notes.append(
        f"Split output `{shared}` from the input or output of the same name with an Identity."
    )
    return name


def _apply(edit: Edit, names: Mapping[str, str]) -> None:
    graph = edit.model.proto.graph
    _refuse_merges(edit, names)
    changed = {old: new for old, new in names.items() if old != new}
    expected = [changed.get(name, name) for name in _interface(graph)]
    displaced = rename_values(edit.model.proto, changed)
    edit.follow_renames(displaced | changed)
    edit.notes += [
        f"Renamed the internal `{old}` to `{new}`, to free its name."
        for old, new in displaced.items()
    ]
    for name, wanted in zip(_interface(graph), expected, strict=True):
        if name != wanted and name not in displaced.values():
            raise StepRefused(f"`{name}` did not become `{wanted}`.")


def _refuse_merges(edit: Edit, names: Mapping[str, str]) -> None:
    graph = edit.model.proto.graph
    fixed = _interface(graph)
    if edit.model.proto.ir_version < MIN_IR_FOR_UNLISTED_WEIGHTS:
        # Weights had to be listed as inputs then. They are not part of the interface.
        weights = {port.name for port in edit.model.signature.optional_inputs}
        fixed = [name for name in fixed if name not in weights]
        names = {old: new for old, new in names.items() if old != new or old not in weights}
    refuse_merges(names, fixed)


def _interface(graph: GraphProto) -> list[str]:
    return [value.name for value in (*graph.input, *graph.output)]
