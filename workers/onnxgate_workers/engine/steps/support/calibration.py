"""Measure the range of each float32 value on the goldens.

onnxruntime's own calibrator would ignore the policy's runtime and the worker's thread limit.
"""

import math
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from onnxgate_workers.engine.goldens.pack import one_by_one
from onnxgate_workers.engine.goldens.sampling import sample
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.element_types import element_types
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.walk import (
    defined_names,
    initializer_names,
    operator_name,
    subgraphs,
)
from onnxgate_workers.engine.steps.edit import Edit

#: For a value, the names of its minimum and of its maximum.
_Extremes = dict[str, list[str]]


class Range(NamedTuple):
    """Always includes zero, as a quantized type's range must."""

    low: float = 0
    high: float = 0

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.high - self.low)


@dataclass
class Calibration:
    ranges: dict[str, Range] = field(default_factory=dict)
    cases: int = 0
    generated_cases: int = 0


def calibrate(edit: Edit, model: OnnxModel, names: Collection[str], max_cases: int) -> Calibration:
    """Measure those of `names` that are float32, in a library's copy whose names are unique."""
    fitting = sample(partial(edit.cases_for, edit.model.signature.inputs), max_cases)
    measured, extremes = _with_extremes(model, names)
    _restore_weights(measured.proto.graph, edit.model.proto.graph)
    runner, found = edit.runner(measured), Calibration()
    for case in one_by_one(fitting):
        edit.workspace.progress(f"Measuring the range of each value, in case {case.name}")
        outputs = runner.run_again(case.inputs)
        found.cases += 1
        found.generated_cases += case.generated
        for name, pair in extremes.items():
            low, high = (float(np.asarray(outputs[each])) for each in pair)
            seen = found.ranges.get(name, Range())
            found.ranges[name] = Range(min(seen.low, low), max(seen.high, high))  # skips NaN
    return found


def _with_extremes(model: OnnxModel, names: Collection[str]) -> tuple[OnnxModel, _Extremes]:
    """The sorted model with two more outputs per value: its minimum and its maximum."""
    copy = OnnxModel(deepcopy(model.proto), model.payloads, model.data_files)
    floats = {name for name, kind in element_types(copy).items() if kind == TensorProto.FLOAT}
    extremes = _add_extremes(
        copy.proto.graph, floats.intersection(names), NameAllocator(copy.proto)
    )
    for name in chain.from_iterable(extremes.values()):
        _add_output(copy.proto.graph, name)
    return copy, extremes


def _add_extremes(graph: GraphProto, wanted: set[str], names: NameAllocator) -> _Extremes:
    """Compute in a graph the extremes of its own values, and of those in its subgraphs."""
    sources = {name: [name, name] for name in sorted(wanted & defined_names(graph))}
    for node in graph.node:
        for body in subgraphs(node) if operator_name(node) in ("If", "Loop", "Scan") else ():
            for name, pair in _add_extremes(body, wanted, names).items():
                sources[name] = [_pass_out(node, body, each, names) for each in pair]
    return {
        name: [
            _add_node(graph, names, operator, [source], keepdims=0)
            for operator, source in zip(("ReduceMin", "ReduceMax"), pair, strict=True)
        ]
        for name, pair in sources.items()
    }


def _pass_out(node: NodeProto, body: GraphProto, name: str, names: NameAllocator) -> str:
    """Make a scalar of a subgraph an output of its node. The other branch of an If gives zero."""
    zero = numpy_helper.from_array(np.zeros((), np.float32))
    for each in subgraphs(node):
        _add_output(
            each, name if each is body else _add_node(each, names, "Constant", [], value=zero)
        )
    for attribute in node.attribute:
        if attribute.name in ("scan_output_axes", "scan_output_directions"):
            attribute.ints.append(0)
    node.output.append(outer := names.value(name))
    return outer


def _add_node(
    graph: GraphProto, names: NameAllocator, operator: str, inputs: list[str], **attributes: Any
) -> str:
    output = names.value("_".join([*inputs, operator]))
    graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
    return output


def _add_output(graph: GraphProto, name: str) -> None:
    graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, []))


def _restore_weights(copy: GraphProto, original: GraphProto) -> None:
    """A library's copy has plain inputs in place of sparse weights and of inputs' defaults."""
    missing = {value.name for value in copy.input} - initializer_names(copy)
    copy.initializer.extend(tensor for tensor in original.initializer if tensor.name in missing)
    copy.sparse_initializer.extend(
        s for s in original.sparse_initializer if s.values.name in missing
    )
    remove_where(copy.input, lambda value: value.name in missing & initializer_names(original))
