"""Follow a batch through the graph, node by node, to find what hard-codes its size.

Each value is computed three times: for two samples alone, and for both together. The three
show which axis is the batch, which shape inference cannot find after a hard-coded Reshape.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper

from onnxgate.domain.errors import StepRefused
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.constants import lift_constants
from onnxgate_workers.engine.graph.renaming import separate_scopes
from onnxgate_workers.engine.graph.value_info import forget_shapes
from onnxgate_workers.engine.graph.walk import (
    all_graphs,
    all_tensors,
    names_read,
    node_label,
    operator_name,
)
from onnxgate_workers.engine.runtime import Runner, Unrunnable
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.batch_repairs import BatchRepairs, operand_changes
from onnxgate_workers.engine.steps.support.library_passes import run_library_pass
from onnxgate_workers.engine.steps.support.sample_runs import type_of_value
from onnxgate_workers.engine.values import Array, Value, Values, is_inexact, value_digest


@dataclass(frozen=True)
class Batch:
    axes: Mapping[str, int]
    """The batch axis of each input that has one."""
    size: int
    """The batch size of one sample."""
    samples: list[Values]

    def stacked(self, count: int) -> Values:
        return self.samples[0] | {
            name: np.concatenate([np.asarray(feed[name]) for feed in self.samples[:count]], axis)
            for name, axis in self.axes.items()
        }

    def first_row(self) -> Values:
        first = self.samples[0]
        return first | {n: np.asarray(first[n]).take([0], axis) for n, axis in self.axes.items()}


class _TracedValue(NamedTuple):
    """One value for the first sample, the second sample, and the batch of both."""

    first: Value
    second: Value
    both: Value


def grown_axis(single: Value, together: Value, factor: int = 2) -> int | None:
    """The one axis along which a value of several samples is `factor` times that of one."""
    if isinstance(single, np.ndarray) and isinstance(together, np.ndarray):
        for axis, size in enumerate(single.shape):
            if size and together.shape == _resized(single, axis, size * factor):
                return axis
    return None


def repair_batch(edit: Edit, batch: Batch) -> str | None:
    """Repair a sorted graph where possible. Describe the first node that is still faulty."""
    fault, proto = _repair_main_graph(edit, batch), edit.model.proto
    if fault and (proto.functions or len(list(all_graphs(proto))) > 1):
        run_library_pass(edit, "onnx's inliner", _with_lifted_constants, inline_functions=True)
        forget_shapes(proto, batch.axes)
        fault = _repair_main_graph(edit, batch)
    return fault


def _with_lifted_constants(model: OnnxModel) -> ModelProto:
    """In the main graph, a subgraph's constants are inputs of its node, which repairs can reach."""
    separate_scopes(model.proto.graph)
    lift_constants(model.proto.graph)
    return model.proto


def _repair_main_graph(edit: Edit, batch: Batch) -> str | None:
    repairs = BatchRepairs(edit, *next(iter(batch.axes.items())), batch.size)
    fault = _Tracer(edit, batch, repairs).first_fault()
    repairs.finish()
    return fault


class _Tracer:
    def __init__(self, edit: Edit, batch: Batch, repairs: BatchRepairs) -> None:
        self._edit = edit
        self._size = batch.size
        self._repairs = repairs
        self._weights = {tensor.name: tensor for tensor in edit.model.proto.graph.initializer}
        feeds = (*batch.samples[:2], batch.stacked(2))
        self._values = {name: _TracedValue(*(feed[name] for feed in feeds)) for name in feeds[0]}

    def first_fault(self) -> str | None:
        """Trace as far as the batch runs. Suspected mixing does not stop the repairs."""
        nodes = list(self._edit.model.proto.graph.node)
        last_use = {name: index for index, node in enumerate(nodes) for name in names_read(node)}
        fault = None
        for index, node in enumerate(nodes):
            read = dict.fromkeys(names_read(node))
            try:
                inputs = {name: self._traced(name) for name in read}
                runner = self._runner(node, inputs)
                singles = [
                    runner.run({n: v[sample] for n, v in inputs.items()}) for sample in (0, 1)
                ]
            except (Unrunnable, StepRefused):
                break  # a node that cannot run alone, so the trace ends here
            try:
                both = self._run_batch(node, runner, inputs, singles)
            except Unrunnable:
                return fault or f"The {node_label(node)} fails on a batch."
            made = {
                name: _TracedValue(singles[0][name], singles[1][name], both[name]) for name in both
            }
            if not fault and _mixes(node, inputs.values(), made.values()):
                fault = f"The {node_label(node)} mixes the samples of a batch, or drops some."
            self._values |= made
            for name in read:
                if last_use[name] == index:
                    self._values.pop(name, None)
        return fault

    def _traced(self, name: str) -> _TracedValue:
        if name in self._values:
            return self._values[name]
        if name not in self._weights:
            raise Unrunnable(f"`{name}` is sparse.")
        array = self._edit.model.array(self._weights[name])
        return _TracedValue(array, array, array)

    def _runner(self, node: NodeProto, inputs: Mapping[str, _TracedValue]) -> Runner:
        whole, ranked = self._edit.model, node.op_type == "Scan"  # which cannot load without
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_value_info(n, type_of_value(n, traced.first, ranked=ranked))
                for n, traced in inputs.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        alone = ModelProto(
            ir_version=whole.proto.ir_version,
            opset_import=whole.proto.opset_import,
            functions=whole.proto.functions,
            graph=graph,
        )
        for _, tensor in all_tensors(alone):
            whole.inline(tensor)
        return self._edit.runner(OnnxModel(alone, {}, {}))

    def _run_batch(
        self,
        node: NodeProto,
        runner: Runner,
        inputs: Mapping[str, _TracedValue],
        singles: list[Values],
    ) -> Values:
        feed = {name: traced.both for name, traced in inputs.items()}
        if operator_name(node) == "Reshape" and len(node.input) == 2:
            first, second = (np.asarray(single[node.output[0]]) for single in singles)
            feed[node.input[1]] = self._target(node, inputs, first, second)
            return runner.run(feed)
        try:
            both = runner.run(feed)
        except Unrunnable:
            if repaired := self._repair_operands(node, runner, inputs, singles):
                return repaired
            raise
        made = (_TracedValue(singles[0][name], singles[1][name], both[name]) for name in both)
        if _mixes(node, inputs.values(), made):
            return self._repair_operands(node, runner, inputs, singles) or both
        return both

    def _repair_operands(
        self,
        node: NodeProto,
        runner: Runner,
        inputs: Mapping[str, _TracedValue],
        singles: list[Values],
    ) -> Values | None:
        """Find inputs that were made for one batch size, by trying which ones must follow it."""
        feed = {name: traced.both for name, traced in inputs.items()}
        fixed = {
            name: traced.both
            for name, traced in inputs.items()
            if isinstance(traced.both, np.ndarray)
            and value_digest(traced.first) == value_digest(traced.both)
        }
        for changes in operand_changes(fixed, self._size):
            try:
                both = runner.run(feed | {change.name: change.doubled for change in changes})
            except Unrunnable:
                continue
            if all(_is_stacked(singles[0][n], singles[1][n], both[n]) for n in both):
                for change in changes:
                    self._repairs.change_operand(node, change)
                return both
        return None

    def _target(
        self, node: NodeProto, inputs: Mapping[str, _TracedValue], first: Array, second: Array
    ) -> Array:
        """A Reshape's target for the batch, repaired if it does not follow the batch."""
        data, target = (inputs[name] for name in node.input)
        shape, together = np.array(target.both), np.asarray(data.both)
        follows = not np.array_equal(np.asarray(target.first), shape)
        if follows or not first.ndim or first.shape != second.shape:
            return shape
        if not 0 < together.size == 2 * first.size:
            return shape
        source_axis = grown_axis(data.first, together)  # None if a Squeeze drops a batch of one
        axis = self._batch_axis(together, first, second)
        if shape[axis] == -1 or (shape[axis] == 0 and axis == source_axis):
            return shape
        copies_batch = axis == source_axis and first.shape[axis] * 2 == together.shape[axis]
        self._repairs.reshape(node, shape.tolist(), axis, copies_batch=copies_batch)
        shape[axis] *= 2
        return shape

    def _batch_axis(self, together: Array, first: Array, second: Array) -> int:
        """The axis of a Reshape's result along which the samples stay contiguous and separate."""
        fitting = [
            axis
            for axis, size in enumerate(first.shape)
            if _close(
                together.reshape(_resized(first, axis, 2 * size)),
                np.concatenate([first, second], axis),
            )
        ]
        if own := [axis for axis in fitting if first.shape[axis] == self._size]:
            return own[0]
        # Flattening [steps, batch, features] puts the batch into the rows, never the features.
        return min(fitting[0], max(first.ndim - 2, 0)) if fitting else 0


def _resized(array: Array, axis: int, size: int) -> tuple[int, ...]:
    return (*array.shape[:axis], size, *array.shape[axis + 1 :])


def _close(actual: Array, expected: Array) -> bool:
    if actual.shape != expected.shape or not is_inexact(actual.dtype):
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, rtol=1e-3, atol=1e-4, equal_nan=True)


def _is_stacked(first: Value, second: Value, both: Value) -> bool:
    if (axis := grown_axis(first, both)) is None or grown_axis(second, both) != axis:
        return False
    return _close(np.asarray(both), np.concatenate([np.asarray(first), np.asarray(second)], axis))


def _mixes(
    node: NodeProto, inputs: Iterable[_TracedValue], outputs: Iterable[_TracedValue]
) -> bool:
    """Whether a node that reads the samples gives other values for a batch than for each alone."""
    varying = (traced for traced in inputs if traced.first is not traced.second)
    reads_samples = any(value_digest(v.first) != value_digest(v.second) for v in varying)
    return reads_samples and node.op_type not in ("Shape", "Size") and any(map(_is_mixed, outputs))


def _is_mixed(traced: _TracedValue) -> bool:
    """The order is ignored, because the batch may lie anywhere in an internal value."""
    if not all(isinstance(value, np.ndarray) for value in traced):
        return False
    first, second, both = map(np.asarray, traced)
    if _close(both, first) and _close(both, second):
        return False
    expected = np.concatenate([first.ravel(), second.ravel()])
    return not _close(np.sort(both, axis=None), np.sort(expected))
