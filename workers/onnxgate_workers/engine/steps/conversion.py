"""The steps `simplify`, `convert_opset` and `set_ir_version`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import ModelProto, NodeProto, helper
from onnx.defs import OpSchema

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.steps import ConvertOpset, SetIrVersion, Simplify
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.initializers import MIN_IR_FOR_UNLISTED_WEIGHTS
from onnxgate_workers.engine.graph.interface import dtype_name, type_name
from onnxgate_workers.engine.graph.opsets import schema_at
from onnxgate_workers.engine.graph.walk import (
    DEFAULT_DOMAIN,
    all_graphs,
    all_nodes,
    all_tensors,
    canonical_domain,
    node_label,
    operator_name,
    opsets_of,
)
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.library_passes import run_library_pass

_MIN_IR_VERSION = 3
#: Folding a ConstantOfShape or an Expand into a larger weight than this would bloat the file.
_MAX_FOLDED_BYTES = 2**20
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
    import onnxslim

    def slim(model: OnnxModel) -> ModelProto | None:
        result: ModelProto = onnxslim.slim(model.loaded(), size_threshold=_MAX_FOLDED_BYTES)
        return None if _operators(result) == _operators(model.proto) else result

    before = _operators(edit.model.proto).total()
    if run_library_pass(edit, "onnxslim", slim):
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
    changed = [node for node in _standard_nodes(model) if _differs(node, source, target)]

    def convert(copy: OnnxModel) -> ModelProto:
        _declare_opset(copy.proto, source)
        try:
            return onnx.version_converter.convert_version(copy.proto, target)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            # It has no adapter for most downgrades, even where only the allowed types differ.
            redefined = [
                node
                for node in changed
                if _operator_signature(node, source) != _operator_signature(node, target)
            ]
            if redefined:
                node = next((n for n in redefined if n.op_type in str(error)), redefined[0])
                raise StepRefused(
                    f"The {node_label(node)} is defined differently in opset {target}, and "
                    f"onnx's converter fails: {str(error).rpartition(' failed: ')[2]}"
                ) from None
            _declare_opset(copy.proto, target)
            return copy.proto

    if changed:
        run_library_pass(edit, "onnx's converter", convert, inline_functions=True, opset=target)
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


def _schema(node: NodeProto, opset: int) -> OpSchema:
    if (schema := schema_at(node, opset)) is None:
        raise StepRefused(
            f"Opset {opset} has no {node.op_type}, which the {node_label(node)} needs. Choose "
            "another opset, or use `replace_node` first."
        )
    return schema


def _differs(node: NodeProto, source: int, target: int) -> bool:
    return _schema(node, source).since_version != _schema(node, target).since_version


def _operator_signature(node: NodeProto, opset: int) -> tuple[list[str], dict[str, Any]]:
    """An operator's inputs, and its attributes with their defaults."""
    schema = _schema(node, opset)
    defaults = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    return [formal.name for formal in schema.inputs], defaults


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
