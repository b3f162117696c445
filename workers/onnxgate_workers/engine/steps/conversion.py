"""The steps `simplify`, `convert_opset` and `set_ir_version`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy

import onnx.inliner
from onnx import ModelProto, NodeProto, helper

from onnxgate.domain.errors import StepRefused, quoted
from onnxgate.domain.steps import ConvertOpset, SetIrVersion, Simplify
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.initializers import MIN_IR_FOR_UNLISTED_WEIGHTS
from onnxgate_workers.engine.graph.interface import dtype_name, type_name
from onnxgate_workers.engine.graph.node_editor import edit_standard_nodes
from onnxgate_workers.engine.graph.opsets import schema_at, schema_of
from onnxgate_workers.engine.graph.renaming import separate_scopes
from onnxgate_workers.engine.graph.value_info import infer_types, types_in
from onnxgate_workers.engine.graph.walk import (
    DEFAULT_DOMAIN,
    all_graphs,
    all_nodes,
    all_tensors,
    canonical_domain,
    graphs_within,
    initializer_names,
    operator_name,
    opsets_of,
)
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.folding import store_folded
from onnxgate_workers.engine.steps.support.library_passes import run_library_pass
from onnxgate_workers.engine.steps.support.opset_adapters import (
    NoAdapter,
    adapt,
    keep_old_resize_meaning,
)

_MIN_IR_VERSION = 3
_FIRST_OPSET_OF_NEW_RESIZE = 11
#: The IR version that introduced each kind of type, by a part of its name.
_IR_OF_TYPES = {
    "bfloat16": 4,
    "optional<": 8,
    "sparse<": 8,
    "float8_e4": 9,
    "float8_e5": 9,
    "int4": 10,
    "float4": 11,
    "float8_e8": 12,
    "int2": 13,
    "float6_": 14,
}


def simplify(edit: Edit, step: Simplify) -> None:
    from onnxgate_workers.engine.steps.support.optimizer import optimized

    def optimize(model: OnnxModel) -> ModelProto | None:
        result = optimized(model)
        return None if _operators(result) == _operators(model.proto) else result

    before = _operators(edit.model.proto).total()
    if run_library_pass(edit, "onnxscript's optimizer", optimize):
        edit.notes.append(f"{before} nodes became {_operators(edit.model.proto).total()}.")


def convert_opset(edit: Edit, step: ConvertOpset) -> None:
    model, target = edit.model.proto, step.version
    newest = onnx.defs.onnx_opset_version()
    if target > newest:
        raise StepRefused(f"Opset {target} is unknown: the newest is {newest}.")
    if (current := opsets_of(model).get(DEFAULT_DOMAIN, target)) == target:
        return
    if current > newest:
        edit.notes.append(f"Opset {current} is unknown, and was read as {newest}, the newest.")
    source = min(current, newest)
    changed = any(_differs(node, source, target) for node in _standard_nodes(model))

    def convert(copy: OnnxModel) -> ModelProto:
        _declare_opset(copy.proto, source)
        if target < source:
            copy.proto = _without_newer_operators(edit, copy, target)
            separate_scopes(copy.proto.graph)
            store_folded(edit, copy, _former_attributes(copy.proto, target))
            with suppress(NoAdapter):
                return _adapted(copy, source, target)
        try:
            return _converted_by_onnx(copy, source, target)
        except (RuntimeError, onnx.version_converter.ConvertError):
            return _adapted(copy, source, target)

    if changed:
        run_library_pass(edit, "The opset converter", convert, inline_functions=True, opset=target)
    else:
        _declare_opset(model, target)
    if model.ir_version < (needed := _ir_of_opset("", target)):
        model.ir_version = needed
        edit.notes.append(f"Raised the IR version to {needed}, which opset {target} needs.")


def set_ir_version(edit: Edit, step: SetIrVersion) -> None:
    model = edit.model.proto
    if step.version == model.ir_version:
        return
    if not _MIN_IR_VERSION <= step.version <= onnx.IR_VERSION:
        raise StepRefused(f"The IR version must be from {_MIN_IR_VERSION} to {onnx.IR_VERSION}.")
    needed, cause = max(_ir_requirements(model), default=(_MIN_IR_VERSION, ""))
    if step.version < min(needed, model.ir_version):
        raise StepRefused(f"The model needs IR version {needed} for {cause}.")
    model.ir_version = step.version


def _operators(model: ModelProto) -> Counter[str]:
    return Counter(operator_name(node) for graph in all_graphs(model) for node in graph.node)


def _standard_nodes(model: ModelProto) -> Iterator[NodeProto]:
    return (node for node in all_nodes(model) if not canonical_domain(node.domain))


def _differs(node: NodeProto, source: int, target: int) -> bool:
    old, new = schema_at(node, source), schema_at(node, target)
    return old is not None and (new is None or old.since_version != new.since_version)


def _without_newer_operators(edit: Edit, model: OnnxModel, target: int) -> ModelProto:
    """Replace the operators that the target lacks with the standard's own definitions of them."""
    proto, expanded = model.proto, set[str]()
    while missing := _missing_operators(proto, target):
        typed = infer_types(OnnxModel(proto, model.payloads, model.data_files))
        for graph in graphs_within(typed.graph):  # the inliner does not look at initializers
            types = types_in(graph)
            names = initializer_names(graph) - {value.name for value in graph.value_info}
            graph.value_info.extend(helper.make_value_info(n, types[n]) for n in sorted(names))
        proto = onnx.inliner.inline_selected_functions(
            typed, [("", op_type) for op_type in missing], inline_schema_functions=True
        )
        if (left := _missing_operators(proto, target)).keys() == missing.keys():
            raise NoAdapter(next(iter(left.values())), target, "the operator is newer")
        expanded |= missing.keys()
    if expanded:
        edit.notes.append(f"Replaced {quoted(sorted(expanded))} with operators of opset {target}.")
    return proto


def _missing_operators(model: ModelProto, target: int) -> dict[str, NodeProto]:
    known = (node for node in _standard_nodes(model) if schema_of(model, node))
    return {node.op_type: node for node in known if not schema_at(node, target)}


def _former_attributes(model: ModelProto, target: int) -> set[str]:
    """The inputs that the target's operators lack, and may take as attributes if constant."""
    schemas = ((node, schema_at(node, target)) for node in _standard_nodes(model))
    return {name for node, old in schemas if old for name in node.input[old.max_input :]}


def _adapted(model: OnnxModel, source: int, target: int) -> ModelProto:
    copy = OnnxModel(deepcopy(model.proto), model.payloads, model.data_files)
    for editor in edit_standard_nodes(copy):
        adapt(editor, source, target)
    _declare_opset(copy.proto, target)
    return copy.proto


def _converted_by_onnx(model: OnnxModel, source: int, target: int) -> ModelProto:
    result: ModelProto = onnx.version_converter.convert_version(model.proto, target)
    if source < _FIRST_OPSET_OF_NEW_RESIZE <= target:
        for editor in edit_standard_nodes(OnnxModel(result, model.payloads, model.data_files)):
            if editor.node.op_type == "Resize":  # before opset 10, there was only Upsample
                keep_old_resize_meaning(editor, may_shrink=source == 10)
    return result


def _declare_opset(model: ModelProto, version: int) -> None:
    for imports in (model.opset_import, *(function.opset_import for function in model.functions)):
        for entry in imports:
            if not canonical_domain(entry.domain):
                entry.version = version


def _ir_of_opset(domain: str, version: int) -> int:
    return helper.find_min_ir_version_for([helper.make_opsetid(domain, version)], True)


def _ir_requirements(model: ModelProto) -> Iterator[tuple[int, str]]:
    """Each feature that the model uses, with the IR version that introduced it."""
    for domain, version in opsets_of(model).items():
        yield _ir_of_opset(domain, version), f"opset {version} of `{domain}`; see `convert_opset`"
    typed = [(name, dtype_name(tensor.data_type)) for name, tensor in all_tensors(model)]
    for graph in all_graphs(model):
        values = (*graph.input, *graph.output, *graph.value_info)
        typed += [(value.name, type_name(value.type)) for value in values]
        listed = {value.name for value in graph.input}
        for name in (tensor.name for tensor in graph.initializer if tensor.name not in listed):
            yield (
                MIN_IR_FOR_UNLISTED_WEIGHTS,
                f"the weight `{name}`, which is not listed as an input",
            )
        yield from ((6, f"the sparse weight `{s.values.name}`") for s in graph.sparse_initializer)
    for name, kind in typed:
        yield from (
            (ir, f"`{name}`, a {kind}") for part, ir in _IR_OF_TYPES.items() if part in kind
        )
    for function in model.functions:
        needed = 10 if function.overload else 9 if function.attribute_proto else 8
        yield needed, f"the local function `{function.name}`"
    if model.training_info:
        yield 7, "its training information"
    if model.configuration:
        yield 11, "its device configurations"
