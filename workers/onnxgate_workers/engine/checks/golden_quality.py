"""Warn of a golden set that proves little: one that a model which ignores its inputs would pass."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from onnxgate.domain.signature import Port
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.checks.context import Assessment, CheckContext
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison
from onnxgate_workers.engine.evaluation.class_names import ClassHints, graph_classes
from onnxgate_workers.engine.evaluation.labelled_output import LabelledOutput
from onnxgate_workers.engine.evaluation.predictions import ClassName, LabelMismatch
from onnxgate_workers.engine.evaluation.trivial_models import weak_limits
from onnxgate_workers.engine.goldens.columns import column_of, row_of, rows_of, tensors_in
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.runtime import random_operators
from onnxgate_workers.engine.values import Value, leaves, value_digest, zeros_like

_MAX_REPORTED = 5


def golden_quality(context: CheckContext) -> Assessment | None:
    if context.goldens_error():
        return None
    inputs = _InputStats()
    classes = graph_classes(context.model)
    outputs = [
        _OutputStats(port, context.tolerance(port.name), classes)
        for port in context.model.signature.outputs
    ]
    for case in context.golden_cases():
        inputs.add(case)
        if inputs.vary and not inputs.all_zeros:
            break
    for case in context.expectations():
        for output in outputs:
            output.add(case)
    is_random = bool(random_operators(context.model.proto))
    weaknesses = list(inputs.weaknesses())
    for output in outputs:
        weaknesses += islice(output.weaknesses(inputs.vary, is_random), 1)
    weaknesses = list(dict.fromkeys(weaknesses))
    if not weaknesses:
        return None
    return Assessment("warn", " ".join(weaknesses[:_MAX_REPORTED]), {"found": len(weaknesses)})


class _InputStats:
    def __init__(self) -> None:
        self.vary = False
        self._cases = 0
        self._first: bytes | None = None
        self.all_zeros = True

    def add(self, case: GoldenCase) -> None:
        if not case.inputs:
            return
        self._cases += case.count
        if not self.vary:
            digest = (case if case.rows is None else case.row(0)).inputs_digest()
            self._first = self._first or digest
            self.vary = digest != self._first or _rows_differ(case)
        self.all_zeros = self.all_zeros and all(
            value_digest(value) == value_digest(zeros_like(value)) for value in case.inputs.values()
        )

    def weaknesses(self) -> Iterator[str]:
        if self._cases and self.all_zeros:
            yield "Every golden input is all zeros, which hides most weights. Add real cases."
        elif self._cases > 1 and not self.vary:
            yield f"All {self._cases} golden cases have the same inputs. Add different ones."


def _rows_differ(case: GoldenCase) -> bool:
    columns = (column for value in case.inputs.values() for column in tensors_in(value))
    return case.rows is not None and any(
        ((column != column[:1]) & (column == column)).any() for column in columns
    )


class _TrivialModel:
    """A model that ignores its inputs, compared with the goldens under the real tolerance."""

    def __init__(self, port: Port, tolerance: Tolerance) -> None:
        self._comparison = OutputComparison(tolerance, port, verdict_only=True)
        # Agreement rates can recover over later cases; a value outside its bounds cannot.
        self._can_recover = tolerance.judges_agreement
        self._failed = False

    def add(self, case: GoldenCase, answer: Value, expected: Value) -> None:
        if not self._failed:
            self._comparison.add(case.name, answer, expected, case.rows)
            self._failed = not self._can_recover and not self.passes

    @property
    def passes(self) -> bool:
        return not any(distance_faults("", self._comparison))


class _OutputStats:
    def __init__(self, port: Port, tolerance: Tolerance, classes: list[ClassName]) -> None:
        self._name = port.name
        self._tolerance = tolerance
        self._zeros = _TrivialModel(port, tolerance)
        self._constant = _TrivialModel(port, tolerance)
        self._labelled = LabelledOutput(port, tolerance, ClassHints.of(tolerance, classes))
        self._first: Value = None
        self._cases = 0
        self._values = 0

    def add(self, case: GoldenCase) -> None:
        if self._name not in case.outputs:
            return
        expected = case.outputs[self._name]
        if not self._cases:
            self._first = expected if case.rows is None else row_of(expected, 0)
        self._cases += case.count
        self._values += sum(array.size for _, array in leaves(expected))
        if self._tolerance.judges_labels:
            self._labelled.add(case, expected)
        elif not self._tolerance.judges_quality and not self._tolerance.nondeterministic:
            self._zeros.add(case, zeros_like(expected), expected)
            self._constant.add(case, self._repeated_first(case), expected)

    def weaknesses(self, inputs_vary: bool, is_random: bool) -> Iterator[str]:
        """The most serious first."""
        what, tolerance = f"Output `{self._name}`", self._tolerance
        if not self._cases:
            return
        if not self._values:
            yield f"{what} is empty in every case. Add a case in which it holds values."
        elif tolerance.nondeterministic:
            if not is_random:
                yield (
                    f"{what} is marked `nondeterministic`, so its values are not compared, and "
                    "the model has no random operator. Give it a tolerance."
                )
        elif tolerance.judges_quality:
            yield from self._weak_limits()
        elif self._zeros.passes:
            yield (
                f"{what} would pass if it were all zeros. Add cases in which it is far from "
                "zero, or tighten its tolerance."
            )
        elif inputs_vary and self._cases > 1 and self._constant.passes:
            yield (
                f"{what} is the same in all {self._cases} cases, within its "
                "tolerance, so a constant would pass. Add cases in which it differs."
            )

    def _repeated_first(self, case: GoldenCase) -> Value:
        if case.rows is None:
            return self._first
        return rows_of(column_of([self._first]), np.zeros(case.count, int))

    def _weak_limits(self) -> Iterator[str]:
        with suppress(LabelMismatch):  # `regression` reports it
            if golden := self._labelled.predictions():
                yield from weak_limits(self._name, self._tolerance.metric_limits, golden)
