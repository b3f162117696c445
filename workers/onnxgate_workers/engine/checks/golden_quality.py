"""Warn of a golden set that proves little: one that a model which ignores its inputs would pass."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from onnxgate.domain.policy import ANY_OUTPUT
from onnxgate.domain.signature import Port
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.checks.context import Assessment, CheckContext
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.runtime import random_operators
from onnxgate_workers.engine.values import Value, leaves, value_digest, zeros_like

_MAX_REPORTED = 5
_MAX_CLASSES = 10_000


def golden_quality(context: CheckContext) -> Assessment | None:
    if context.goldens_error():
        return None
    inputs = _InputStats()
    outputs = [
        _OutputStats(port, context.tolerance(port.name)) for port in context.model.signature.outputs
    ]
    for case in context.golden_cases():
        inputs.add(case)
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
        self._all_zeros = True

    def add(self, case: GoldenCase) -> None:
        if not case.inputs:
            return
        self._cases += 1
        if not self.vary:
            digest = case.inputs_digest()
            self._first = self._first or digest
            self.vary = digest != self._first
        self._all_zeros = self._all_zeros and all(
            value_digest(value) == value_digest(zeros_like(value)) for value in case.inputs.values()
        )

    def weaknesses(self) -> Iterator[str]:
        if self._cases and self._all_zeros:
            yield "Every golden input is all zeros, which hides most weights. Add real cases."
        elif self._cases > 1 and not self.vary:
            yield f"All {self._cases} golden cases have the same inputs. Add different ones."


class _TrivialModel:
    """A model that ignores its inputs, compared with the goldens under the real tolerance."""

    def __init__(self, port: Port, tolerance: Tolerance) -> None:
        self._comparison = OutputComparison(tolerance, port)
        # Agreement rates can recover over later cases; a value outside its bounds cannot.
        floors = (tolerance.min_top1_agreement, tolerance.min_topk_agreement)
        self._can_recover = any(floor is not None for floor in floors)
        self._failed = False

    def add(self, case: str, answer: Value, expected: Value) -> None:
        if not self._failed:
            self._comparison.add(case, answer, expected)
            self._failed = not self._can_recover and not self.passes

    @property
    def passes(self) -> bool:
        return not any(distance_faults("", self._comparison))


class _OutputStats:
    def __init__(self, port: Port, tolerance: Tolerance) -> None:
        self._name = port.name
        self._tolerance = tolerance
        self._zeros = _TrivialModel(port, tolerance)
        self._constant = _TrivialModel(port, tolerance)
        self._first: Value = None
        self._cases = 0
        self._values = 0
        self._labels: Counter[object] = Counter()

    def add(self, case: GoldenCase) -> None:
        if self._name not in case.outputs:
            return
        expected = case.outputs[self._name]
        self._first = self._first if self._cases else expected
        self._cases += 1
        self._values += sum(array.size for _, array in leaves(expected))
        if self._tolerance.needs_accuracy:
            self._count_labels(case.labels.get(self._name, case.labels.get(ANY_OUTPUT)), expected)
        if not self._tolerance.judges_quality and not self._tolerance.nondeterministic:
            self._zeros.add(case.name, zeros_like(expected), expected)
            self._constant.add(case.name, self._first, expected)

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
            yield from self._imbalanced_labels(what)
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

    def _count_labels(self, labels: Value, expected: Value) -> None:
        if not isinstance(labels, np.ndarray) or len(self._labels) > _MAX_CLASSES:
            return
        one_hot = isinstance(expected, np.ndarray) and labels.ndim > 1 and labels.shape[-1] > 1
        if one_hot and labels.shape == np.shape(np.asarray(expected)) and labels.dtype != object:
            labels = np.asarray(labels.argmax(axis=-1))
        self._labels.update(labels.ravel().tolist())

    def _imbalanced_labels(self, what: str) -> Iterator[str]:
        floor = self._tolerance.min_accuracy
        for label, count in self._labels.most_common(1):
            share = count / self._labels.total()
            if share >= (1 if floor is None else floor):
                yield (
                    f"{what} would reach an accuracy of {share:.4g} by always answering "
                    f"`{label}`. Add cases of other classes, or raise `min_accuracy`."
                )
