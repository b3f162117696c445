"""Replace the patterns in a step with the names that they match, which the version records."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from onnx import GraphProto

from onnxgate.domain import steps
from onnxgate.domain.errors import StepRefused, quoted
from onnxgate.domain.patterns import WILDCARD, select, substitute
from onnxgate_workers.engine.graph.search import select_known
from onnxgate_workers.engine.graph.walk import defined_names

T = TypeVar("T")


def resolve_patterns(step: steps.Step, graph: GraphProto) -> steps.Step:
    inputs, outputs = ([value.name for value in side] for side in (graph.input, graph.output))
    fields: dict[str, Any]
    match step:
        case steps.Rename():
            fields = {"names": _new_names(step.names, graph)}
        case steps.AddOutputs():
            fields = {"names": _values(step.names, graph)}
        case steps.Extract():
            fields = {
                "inputs": _values(step.inputs, graph),
                "outputs": _values(step.outputs, graph),
            }
        case steps.RemoveOutputs():
            fields = {"names": select_known("output", step.names, outputs)}
        case steps.SetShapes() if step.shapes:
            fields = {"shapes": _by_name("input or output", step.shapes, [*inputs, *outputs])}
        case steps.DynamicBatch() if step.axes:
            fields = {"axes": _by_name("input", step.axes, inputs)}
        case _:
            return step
    return step.model_copy(update=fields)


def _candidates(pattern: str, graph: GraphProto) -> list[str]:
    """A pattern reaches internal values only if it matches no input or output."""
    interface = [value.name for value in (*graph.input, *graph.output)]
    values = [tensor.name for tensor in graph.initializer]
    values += [name for node in graph.node for name in node.output if name]
    if pattern in defined_names(graph):
        return [pattern]
    return interface if select(pattern, interface) else [*interface, *values]


def _values(patterns: Sequence[str], graph: GraphProto) -> list[str]:
    return [
        name
        for pattern in patterns
        for name in select_known("top-level value", [pattern], _candidates(pattern, graph))
    ]


def _by_name(kind: str, entries: Mapping[str, T], known: Sequence[str]) -> dict[str, T]:
    found = {key: dict.fromkeys(select_known(kind, [key], known), entries[key]) for key in entries}
    return _merged(found)


def _new_names(entries: Mapping[str, str], graph: GraphProto) -> dict[str, str]:
    found, known = {}, defined_names(graph)
    for old, new in entries.items():
        if old in known or WILDCARD not in old:
            found[old] = {old: new}
            continue
        if new.count(WILDCARD) > old.count(WILDCARD):
            raise StepRefused(f"`{new}` has more `*` than `{old}`, so one stands for nothing.")
        names = select_known("value", [old], _candidates(old, graph))
        found[old] = {name: substitute(old, name, new) for name in names}
        if emptied := [name for name, result in found[old].items() if not result]:
            raise StepRefused(f"`{old}={new}` would leave {quoted(emptied)} without a name.")
    return _merged(found)


def _merged(found: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    """Join what each key says of the names that it matches. An exact name wins over patterns."""
    merged: dict[str, T] = {}
    sources: dict[str, str] = {}
    for key, entries in found.items():
        for name, entry in entries.items():
            if name != key and name in found:
                continue
            if merged.setdefault(name, entry) != entry:
                raise StepRefused(
                    f"`{name}` matches both `{sources[name]}` and `{key}`, which disagree. Narrow "
                    "one of them, or add an entry for the name itself."
                )
            sources[name] = key
    return merged
