"""Measure the range of each float32 value of the main graph on the goldens.

onnxruntime's own calibrator would ignore the policy's runtime and the worker's thread limit.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper

from onnxgate_workers.engine.goldens.pack import one_by_one
from onnxgate_workers.engine.goldens.sampling import sample
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.element_types import element_types
from onnxgate_workers.engine.graph.rewiring import remove_where
from onnxgate_workers.engine.graph.unique_names import NameAllocator
from onnxgate_workers.engine.graph.walk import defined_names, initializer_names
from onnxgate_workers.engine.steps.edit import Edit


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
    """Measure those of `names` that are float32, in the edit's model or in a library's copy."""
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


def _with_extremes(
    model: OnnxModel, names: Collection[str]
) -> tuple[OnnxModel, dict[str, tuple[str, str]]]:
    """The sorted model with two more outputs per value: its minimum and its maximum."""
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    copy, allocator = OnnxModel(proto, model.payloads, model.data_files), NameAllocator(proto)
    types = element_types(copy)

    def reduced(name: str, operator: str) -> str:
        output = allocator.value(f"{name}_{operator}")
        proto.graph.node.append(helper.make_node(operator, [name], [output], keepdims=0))
        proto.graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, []))
        return output

    return copy, {
        name: (reduced(name, "ReduceMin"), reduced(name, "ReduceMax"))
        for name in sorted(types.keys() & names & defined_names(proto.graph))
        if types[name] == TensorProto.FLOAT
    }


def _restore_weights(copy: GraphProto, original: GraphProto) -> None:
    """A library's copy has plain inputs in place of sparse weights and of inputs' defaults."""
    missing = {value.name for value in copy.input} - initializer_names(copy)
    copy.initializer.extend(tensor for tensor in original.initializer if tensor.name in missing)
    copy.sparse_initializer.extend(
        s for s in original.sparse_initializer if s.values.name in missing
    )
    remove_where(copy.input, lambda value: value.name in missing & initializer_names(original))
