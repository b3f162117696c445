"""The steps that change a model's inputs, outputs and metadata."""

from collections.abc import Mapping, MutableSequence, Sequence

from onnx import ModelProto, TypeProto, ValueInfoProto, helper

from onnxgate.domain.errors import StepRefused, counted, quoted
from onnxgate.domain.steps import (
    AddOutputs,
    Extract,
    Prune,
    RemoveInitializerInputs,
    RemoveOutputs,
    SetMetadata,
)
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph.dataflow import needed_values
from onnxgate_workers.engine.graph.initializers import unlist_weights
from onnxgate_workers.engine.graph.rewiring import remove_where, replace_name
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.runtime import Unrunnable, random_operators
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.repair import prune
from onnxgate_workers.engine.steps.support.sample_runs import (
    describe_mismatch,
    interface_types,
    run_samples,
)


def add_outputs(edit: Edit, step: AddOutputs) -> None:
    graph = edit.model.proto.graph
    present = _names(graph.output)
    if new := [name for name in dict.fromkeys(step.names) if name not in present]:
        _declare(graph.output, [*present, *new], interface_types(edit, new))
        remove_where(graph.value_info, lambda value: value.name in new)
        _note_new_outputs(edit, new)


def remove_outputs(edit: Edit, step: RemoveOutputs) -> None:
    graph = edit.model.proto.graph
    remove_where(graph.output, lambda value: value.name in step.names)
    if not graph.output:
        raise StepRefused(f"Without {quoted(step.names)} the model would have no output.")


def extract(edit: Edit, step: Extract) -> None:
    model, graph = edit.model.proto, edit.model.proto.graph
    inputs, outputs = list(dict.fromkeys(step.inputs)), list(dict.fromkeys(step.outputs))
    needed = needed_values(graph, outputs, given=set(inputs))
    signature = edit.model.signature
    if missing := [p.name for p in signature.inputs if p.name in needed and p.name not in inputs]:
        raise StepRefused(
            f"The outputs depend on {quoted(missing)}, which `inputs` leaves out. Add it, or a "
            "value that comes after it."
        )
    cut = [name for name in inputs if name not in _names(graph.input)]
    exposed = [name for name in outputs if name not in _names(graph.output)]
    types = interface_types(edit, [*cut, *exposed]) if cut or exposed else {}
    cases = _reference_values(edit, [*cut, *outputs]) if cut or exposed else []

    namer = NameAllocator(model)
    for node in graph.node:
        for name in set(node.output).intersection(cut):  # the node may be needed for another output
            replace_name(node.output, name, namer.value(f"{name}_unused"))
    remove_where(graph.initializer, lambda tensor: tensor.name in cut)
    remove_where(graph.sparse_initializer, lambda sparse: sparse.values.name in cut)
    remove_where(graph.value_info, lambda value: value.name in types)
    defaults = [port.name for port in signature.optional_inputs if port.name in needed]
    _declare(graph.input, list(dict.fromkeys([*inputs, *defaults])), types)
    _declare(graph.output, outputs, types)
    prune(edit, Prune(op="prune"))

    _prove_extracted(edit, cases)
    if cut:
        edit.notes.append(f"The goldens have no values for the new input {quoted(cut)}.")
    _note_new_outputs(edit, exposed)


def remove_initializer_inputs(edit: Edit, step: RemoveInitializerInputs) -> None:
    edit.notes += unlist_weights(edit.model.proto)


def set_metadata(edit: Edit, step: SetMetadata) -> None:
    model = edit.model.proto
    update_metadata(model, step.metadata)
    if step.doc_string not in (None, model.doc_string):
        model.doc_string = step.doc_string or ""


def update_metadata(model: ModelProto, entries: Mapping[str, str | None]) -> None:
    for key, text in entries.items():
        holders = [entry for entry in model.metadata_props if entry.key == key]
        if text is not None and len(holders) == 1:
            holders[0].value = text
            continue
        remove_where(model.metadata_props, lambda entry: entry.key == key)  # noqa: B023
        if text is not None:
            model.metadata_props.add(key=key, value=text)


def _names(values: Sequence[ValueInfoProto]) -> list[str]:
    return [value.name for value in values]


def _declare(
    side: MutableSequence[ValueInfoProto], names: Sequence[str], types: Mapping[str, TypeProto]
) -> None:
    """Make these the inputs, or the outputs. Existing ones keep their declarations."""
    present = {value.name: value for value in side}
    values = [present.get(name) or helper.make_value_info(name, types[name]) for name in names]
    del side[:]
    side.extend(values)


def _note_new_outputs(edit: Edit, names: Sequence[str]) -> None:
    if new := [name for name in names if name not in edit.output_keys]:
        edit.notes.append(f"The goldens have no expected values for the new output {quoted(new)}.")


def _reference_values(edit: Edit, names: Sequence[str]) -> list[GoldenCase]:
    """What the whole model computes for these values, where that can be compared."""
    try:
        return run_samples(edit, names)
    except Unrunnable as error:
        edit.notes.append(f"The part was not compared with the whole model: {error.detail}")
        return []


def _prove_extracted(edit: Edit, cases: Sequence[GoldenCase]) -> None:
    """Check that the extracted part computes the same values as the whole model."""
    if not cases:
        return
    if random_operators(edit.model.proto):
        edit.notes.append(
            "The part draws random numbers, so it was not compared with the whole model."
        )
        return
    runner = edit.runner()
    inputs = _names(edit.model.proto.graph.input)
    for case in cases:
        known = case.outputs | case.inputs
        results = runner.run({name: known[name] for name in inputs if name in known})
        for name, value in results.items():
            if fault := describe_mismatch(edit, name, case.name, value, case.outputs[name]):
                raise StepRefused(
                    f"The extracted part's values differ from the whole model's. {fault}"
                )
    edit.notes.append(f"The part gives the whole model's values in {counted(len(cases), 'case')}.")
