"""The step `quantize_static`, on onnxruntime's quantizer, which works on the main graph only."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper

from onnxgate.domain.errors import StepRefused, counted, quoted
from onnxgate.domain.steps import QuantizeStatic
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.constants import constant_tensors
from onnxgate_workers.engine.graph.opsets import require_opset
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.walk import DEFAULT_DOMAIN, free_names, opsets_of, subgraphs
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.calibration import Calibration, Range, calibrate
from onnxgate_workers.engine.steps.support.kept_nodes import kept_nodes
from onnxgate_workers.engine.steps.support.library_passes import run_library_pass
from onnxgate_workers.engine.steps.support.quantizer_input import (
    WEIGHT_INPUTS,
    functions_use,
    prepare_for_quantizer,
    stacked_matrices,
)
from onnxgate_workers.engine.steps.support.quantizer_names import name_nodes, rename_operands

_MIN_OPSET = 11
_MIN_OPSET_PER_CHANNEL = 13
#: Their results stay float32, which keeps a classifier's scores from tying at 256 levels.
_FLOAT_RESULTS = ["MatMul", "Gemm"]
#: An override without an axis gives a weight one scale, whatever `per_channel` says.
_ONE_SCALE = {"symmetric": True}


def quantize_static(edit: Edit, step: QuantizeStatic) -> None:
    from onnxruntime import __version__, quantization

    if not hasattr(quantization.calibrate, "save_tensors_data"):
        raise StepRefused(f"It needs onnxruntime 1.27 or later, and this worker has {__version__}.")
    per_channel = _is_per_channel(edit.model.proto, step)
    types = {"int8": quantization.QuantType.QInt8, "uint8": quantization.QuantType.QUInt8}

    def quantize(model: OnnxModel) -> ModelProto | None:
        if not (nodes := _prepare(edit, model, step)):
            return None
        values = {name for node in nodes for name in _operands(node)}
        calibration = calibrate(edit, model, values, step.calibration_cases)
        if not calibration.cases:
            raise StepRefused(
                "It measures each value's range on the goldens, and no golden case fits the "
                "model's inputs. Give goldens with real inputs, or use `quantize_dynamic`."
            )
        unbounded = [name for name, found in calibration.ranges.items() if not found.is_finite]
        edit.notes += _notes(calibration, unbounded)
        if not (names := [node.name for node in nodes if _operands(node).isdisjoint(unbounded)]):
            return None
        stacked = stacked_matrices(model.proto.graph, nodes)
        source = model.save(edit.workspace.scratch)
        target = source.with_name(f"{source.parent.name}.onnx")
        quantization.quantize_static(
            source,
            target,
            calibration_cache_path=_save_ranges(calibration.ranges, target.with_suffix(".json")),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=list(step.operators),
            nodes_to_quantize=names,
            activation_type=types[step.activation_type],
            weight_type=types["int8"],
            per_channel=per_channel,
            reduce_range=step.reduce_range,
            use_external_data_format=True,
            extra_options={
                "OpTypesToExcludeOutputQuantization": _FLOAT_RESULTS,
                "TensorQuantOverrides": {name: [_ONE_SCALE] for name in stacked},
            },
        )
        return onnx.load(target)

    inline = functions_use(edit.model.proto, step.operators)
    if not run_library_pass(edit, "onnxruntime's quantizer", quantize, inline_functions=inline):
        edit.notes.append(
            f"No {quoted(step.operators)} node of the main graph has a constant float32 weight and "
            "finite values, so nothing was quantized."
        )


def _is_per_channel(model: ModelProto, step: QuantizeStatic) -> bool:
    opset = opsets_of(model).get(DEFAULT_DOMAIN, _MIN_OPSET_PER_CHANNEL)
    if step.per_channel:
        require_opset(model, _MIN_OPSET_PER_CHANNEL, "Quantizing per channel")
    require_opset(model, _MIN_OPSET, "Quantizing")
    return opset >= _MIN_OPSET_PER_CHANNEL if step.per_channel is None else step.per_channel


def _prepare(edit: Edit, model: OnnxModel, step: QuantizeStatic) -> list[NodeProto]:
    """The nodes to quantize, each with a name: the layers with weights, and those between them."""
    graph = model.proto.graph
    kept = {tuple(node.output) for node in kept_nodes(edit.model.proto, graph, step.keep_nodes)}
    weighted = {
        node.name for node in prepare_for_quantizer(edit, model, step.operators, step.keep_nodes)
    }
    layers = [node for node in graph.node if node.name in weighted]
    if inner := len(weighted) - len(layers):
        edit.notes.append(f"Left {counted(inner, 'layer')} inside subgraphs in float32.")
    _store_biases(model.proto, layers)
    # The quantizer removes a Relu or Clip with its input, even if a subgraph reads that.
    shared = {name for node in graph.node for sub in subgraphs(node) for name in free_names(sub)}
    others = [
        node
        for node in graph.node
        if node.op_type in step.operators
        and node.op_type not in WEIGHT_INPUTS
        and tuple(node.output) not in kept
        and shared.isdisjoint(node.input)
    ]
    name_nodes(model.proto, others)
    rename_operands(model, layers + others)
    return layers and layers + others


def _store_biases(model: ModelProto, layers: list[NodeProto]) -> None:
    """onnxruntime runs a layer in integers only if its bias is quantized, so an initializer.

    The quantizer fails on a Gemm's bias that is broadcast. Behind an Identity, it stays float32.
    """
    graph, names = model.graph, NameAllocator(model)
    constants = constant_tensors(graph)
    for node in layers:
        for bias in constants.keys() & node.input[2:]:
            dims = constants[bias].dims
            if node.op_type == "Gemm" and (len(dims) != 1 or dims[0] == 1):
                node.input[2] = names.value(bias)
                graph.node.append(helper.make_node("Identity", [bias], [node.input[2]]))
    made = {node.output[0] for node in graph.node if node.op_type == "Constant"}
    biases = {name for node in layers for name in node.input[2:]} & made & constants.keys()
    for name in sorted(biases):
        graph.initializer.append(constants[name])
        graph.initializer[-1].name = name
    remove_where(graph.node, lambda node: not biases.isdisjoint(node.output))


def _operands(node: NodeProto) -> set[str]:
    return {*node.input, *node.output}


def _save_ranges(ranges: Mapping[str, Range], path: Path) -> Path:
    from onnxruntime.quantization.calibrate import CalibrationMethod, TensorsData, save_tensors_data

    pairs = {
        name: tuple(np.array([end], np.float32) for end in found)
        for name, found in ranges.items()
        if found.is_finite
    }
    save_tensors_data(TensorsData(CalibrationMethod.MinMax, pairs), path)
    return path


def _notes(calibration: Calibration, unbounded: list[str]) -> Iterator[str]:
    yield f"Calibrated on {counted(calibration.cases, 'golden case')}."
    if calibration.generated_cases:
        yield "Some of those inputs were generated, so real ones may exceed the measured ranges."
    if unbounded:
        yield f"Left the nodes around {quoted(unbounded)} in float32, because they reach infinity."
