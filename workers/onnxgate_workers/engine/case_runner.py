"""Run golden cases. A block's rows run in batches only where that gives what each gives alone."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from onnxgate_workers.engine.goldens.columns import column_of, joined, row_of, rows_of, tensors_in
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.walk import all_nodes
from onnxgate_workers.engine.runtime import Runner, Unrunnable
from onnxgate_workers.engine.values import Array, Value, Values, is_inexact

#: An output's (rtol, atol), or None if its values are not compared one by one.
BoundsOf = Callable[[str], tuple[float, float] | None]

_SAMPLE_ROWS = 16
_MAX_BATCH_ROWS = 2048
_MAX_BATCH_VALUES = 2**16
#: The largest difference that counts as rounding, as a share of an output's largest value.
_MAX_ROUNDING = 1e-5
#: How many times the rounding that a sample shows may lie hidden in the other rows.
_ROUNDING_MARGIN = 8
#: Operators that cannot carry a value from one row into another, as those of `ai.onnx.ml`.
_ROW_WISE = frozenset({"Identity", "Cast", "Concat", "Add", "Sub", "Mul", "Div", "Sigmoid", "Relu"})


class CaseRunner:
    def __init__(self, runner: Runner, model: OnnxModel) -> None:
        self._runner = self._batch_runner = runner
        firsts = [port.shape[0] for port in model.signature.inputs if port.shape]
        is_fixed = any(isinstance(size, int) for size in firsts)
        #: False from the moment that the model is seen not to batch.
        self.batches = not is_fixed and not runner.is_random
        self._model = model

    def run(self, case: GoldenCase, bounds_of: BoundsOf) -> Values:
        """The outputs to judge. A row runs alone if rounding could move it across its bounds."""
        if case.rows is None:
            return self._run_one(case)
        if case.count <= _SAMPLE_ROWS or (batched := self._batched(case)) is None:
            return self._run_rows(case)
        outputs, rounding = batched
        doubtful = np.zeros(case.count, bool)
        for name, expected in case.outputs.items():
            if name in outputs and (bounds := bounds_of(name)):
                margin = _ROUNDING_MARGIN * rounding[name]
                doubtful |= _near_bounds(outputs[name], expected, bounds, margin)
        if (indices := np.flatnonzero(doubtful)).size:
            for name, alone in self._run_rows(case.take(indices)).items():
                if _difference(rows_of(outputs[name], indices), alone) is None:
                    self.batches = False
                    return self._run_rows(case)
                for column, values in zip(*map(tensors_in, (outputs[name], alone)), strict=True):
                    column[indices] = values
        return outputs

    def record(self, case: GoldenCase) -> Values:
        """The outputs to keep as golden, which not even a batch's rounding may change."""
        if case.rows is None:
            return self._run_one(case)
        batched = self._batched(case)
        # Threads share the trees of a batch, and so add them up in another order than a row's.
        may_help = self._has_trees and self._batch_runner.threads > 1
        if batched and any(batched[1].values()) and may_help:
            self._batch_runner = self._runner.on_one_thread()
            batched = self._batched(case)
        return batched[0] if batched and not any(batched[1].values()) else self._run_rows(case)

    @cached_property
    def _may_mix(self) -> bool:
        return any(
            node.domain != "ai.onnx.ml" and (node.domain or node.op_type not in _ROW_WISE)
            for node in all_nodes(self._model.proto)
        )

    @cached_property
    def _has_trees(self) -> bool:
        return any(node.op_type.startswith("TreeEnsemble") for node in all_nodes(self._model.proto))

    def _run_one(self, case: GoldenCase) -> Values:
        try:
            return self._runner.run(case.inputs)
        except Unrunnable as error:
            raise _cannot_run(case.name, error) from None

    def _run_rows(self, block: GoldenCase) -> Values:
        """Outputs are converted a column at a time, which costs less than a row at a time."""
        run = self._runner.run if self._runner.is_random else self._runner.run_raw
        results: list[dict[str, Any]] = []
        try:
            for row in range(block.count):
                results.append(
                    run({name: row_of(feed, row) for name, feed in block.inputs.items()})
                )
        except Unrunnable as error:
            raise _cannot_run(block.row_name(len(results)), error) from None
        return {name: column_of([result[name] for result in results]) for name in results[0]}

    def _batched(self, block: GoldenCase) -> tuple[Values, dict[str, float]] | None:
        """The outputs, and how far each is from other runs of the same rows, if by rounding."""
        if not self.batches:
            return None
        self.batches = False
        if (outputs := self._run_batches(block, parts=1)) is None:
            return None
        rounding = dict.fromkeys(outputs, 0.0)
        for indices, other in self._other_runs(block, outputs):
            for name, column in outputs.items():
                difference = other and _difference(rows_of(column, indices), other[name])
                if not isinstance(difference, float):
                    return None
                rounding[name] = max(rounding[name], difference)
        self.batches = True
        return outputs, rounding

    def _other_runs(
        self, block: GoldenCase, outputs: Mapping[str, Value]
    ) -> Iterator[tuple[Array, Values | None]]:
        """Some rows alone. Then all in other company, which shows mixing that few rows suffer."""
        shuffled = np.random.default_rng(0).permutation(block.count)
        columns = (*block.inputs.values(), *outputs.values())
        extremes = [row for column in columns for row in _extreme_rows(column)][:_SAMPLE_ROWS]
        sample = np.unique([*shuffled[:_SAMPLE_ROWS], *extremes])
        try:
            yield sample, self._run_rows(block.take(sample))
        except Unrunnable:
            yield sample, None  # the run row by row will name the first row that fails
        if self._may_mix:
            yield shuffled, self._run_batches(block.take(shuffled), parts=2)

    def _run_batches(self, block: GoldenCase, parts: int) -> Values | None:
        """None unless every batch runs, and gives each output one entry per row."""
        values = sum(column.size for feed in block.inputs.values() for column in tensors_in(feed))
        parts = max(parts, -(-block.count // _MAX_BATCH_ROWS), -(-values // _MAX_BATCH_VALUES))
        batches = np.array_split(np.arange(block.count), min(parts, block.count))
        feeds = ({n: rows_of(feed, rows) for n, feed in block.inputs.items()} for rows in batches)
        try:
            results = list(map(self._batch_runner.run_raw, feeds))
        except (Unrunnable, MemoryError):
            return None
        sizes = [len(rows) for rows in batches]
        outputs = {name: joined([each[name] for each in results], sizes) for name in results[0]}
        return None if any(column is None for column in outputs.values()) else outputs


def _cannot_run(case: str, error: Unrunnable) -> Unrunnable:
    return Unrunnable(f"The model cannot run case `{case}`: {error.detail}")


def _extreme_rows(column: Value) -> Iterator[int]:
    for tensor in tensors_in(column):
        if tensor.size and tensor.dtype.kind in "biuf":
            for position in (tensor.argmin(), tensor.argmax()):
                yield int(position) // (tensor.size // len(tensor))


def _difference(batched: Value, other: Value) -> float | None:
    """The largest difference between two runs, or None if it is more than rounding."""
    if not _same_form(batched, other):
        return None
    largest = scale = 0.0
    for ours, theirs in zip(tensors_in(batched), tensors_in(other), strict=True):
        finite = np.isfinite(theirs) if is_inexact(theirs.dtype) else np.zeros(theirs.shape, bool)
        left, right = ours[~finite], theirs[~finite]
        if not ((left == right) | ((left != left) & (right != right))).all():
            return None
        if finite.any():
            difference = float(np.abs(_wide(ours[finite]) - _wide(theirs[finite])).max())
            if np.isnan(difference):
                return None
            largest = max(largest, difference)
            scale = max(scale, float(np.abs(_wide(theirs[finite])).max()))
    return largest if largest <= _MAX_ROUNDING * scale else None


def _near_bounds(
    actual: Value, expected: Value, bounds: tuple[float, float], margin: float
) -> Array | bool:
    """For each row, whether the error of one of its values is within `margin` of the limit."""
    near: Array | bool = False
    if _same_form(actual, expected):
        rtol, atol = bounds
        for ours, theirs in zip(tensors_in(actual), tensors_in(expected), strict=True):
            if is_inexact(ours.dtype):
                with np.errstate(all="ignore"):
                    error = np.abs(_wide(ours) - _wide(theirs))
                    slack = np.abs(error - atol - rtol * np.abs(_wide(theirs)))
                near = near | (slack <= margin).reshape(len(ours), -1).any(axis=1)
    return near


def _same_form(first: Value, second: Value) -> bool:
    def form(column: Value) -> object:
        keys = sorted(column) if isinstance(column, dict) else type(column)
        return keys, [(tensor.shape, tensor.dtype) for tensor in tensors_in(column)]

    return form(first) == form(second)


def _wide(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)
