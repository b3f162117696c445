"""How far one output may be from the control's on a probe.

The samples set the limits: what differs on them already is no finding, and their rounding shows
how much more of it a probe can excuse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onnxgate.domain.probes import FindingKind, Precision
from onnxgate.domain.signature import shape_text
from onnxgate.domain.tolerance import DEFAULT_ATOL, DEFAULT_RTOL, Tolerance
from onnxgate_workers.engine.comparison.classes import as_scores
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.measures import mismatch, number_text, widened
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison
from onnxgate_workers.engine.probes.probe import Trial
from onnxgate_workers.engine.values import Array, Value, is_inexact, leaves, non_finite_kinds

#: An error counts only beyond all three: this multiple of the tolerance,
_TIMES_TOLERANCE = 10
#: this multiple of the error on the samples,
_TIMES_NOISE: dict[Precision, float] = {"float32": 250, "float16": 250, "quantized": 4}
#: and this share of the output's size.
_MIN_ERROR: dict[Precision, float] = {"float32": 1e-4, "float16": 0.05, "quantized": 0.1}
#: Larger values are markers, as in masked logits, and would hide every error beside them.
_MAX_SCALE = 1e4
_TIE = 1e-5


class Fault(NamedTuple):
    kind: FindingKind
    blocks: bool
    control_gave: str
    candidate_gave: str
    size: float = np.inf


@dataclass(frozen=True)
class OutputRule:
    output: str
    tolerance: Tolerance
    trials: Sequence[Trial]
    """Those that the candidate ran."""
    precision: Precision
    same_values: bool
    same_sizes: bool
    """False where the policy allows other sizes, as for a retrained model."""
    sizes_follow_data: bool
    """Whether the graph has an operator, such as NonZero, whose output's size depends on values."""

    @cached_property
    def is_comparable(self) -> bool:
        """False if the output has another type or rank even on the samples."""
        return not any(mismatch(*self._pair(each), sizes=False) for each in self._samples)

    @cached_property
    def holds_values(self) -> bool:
        """Whether the values should be equal, and are on the samples."""
        return self._should_hold_values and not self.differs_on_samples

    @cached_property
    def differs_on_samples(self) -> bool:
        return self._should_hold_values and any(map(self._breaks_policy, self._samples))

    @property
    def _should_hold_values(self) -> bool:
        return self.same_values and self.tolerance.holds_values and self.is_comparable

    @property
    def is_strict(self) -> bool:
        return self.holds_values and self.precision == "float32"

    def fault(self, trial: Trial) -> Fault | None:
        actual, expected = self._pair(trial)
        is_near = trial.probe.reach in ("sample", "near", "short")
        if not self.is_comparable or not (is_near or self.holds_values):
            return None
        if mismatch(actual, expected, sizes=False) or self._has_wrong_size(actual, expected):
            return Fault("shape", True, described(expected), described(actual))
        if not (is_near or self.is_strict):
            return None
        if kinds := non_finite_kinds(actual):
            blocks = self.holds_values or trial.probe.reach != "short"
            return Fault("non_finite", blocks, "finite values", " and ".join(kinds))
        if self.holds_values and not mismatch(actual, expected):
            return self._value_fault(trial)
        return None

    @cached_property
    def noise(self) -> float:
        """The largest error on the samples, as a share of the output's size."""
        pairs = (self._pair(each) for each in self._samples)
        return max((relative_gap(*pair, self.scale) for pair in pairs), default=0)

    @cached_property
    def scale(self) -> float:
        return max((_scale(each.expected[self.output]) for each in self._samples), default=0)

    def _value_fault(self, trial: Trial) -> Fault | None:
        actual, expected = self._pair(trial)
        scale = max(self.scale, _scale(expected))
        limit = max(_MIN_ERROR[self.precision], _TIMES_NOISE[self.precision] * self.noise)
        # Quantization moves values as far as a fault does, unless both sides quantize alike.
        blocks = self.precision != "quantized" or self.noise == 0
        for (path, ours), (_, theirs) in zip(_tensors(actual), _tensors(expected), strict=True):
            if np.array_equal(ours, theirs):
                continue
            if is_inexact(ours.dtype):
                excess = self._excess(ours, theirs, limit, scale)
            else:
                excess = np.asarray(ours != theirs, float)
                blocks = self.precision == "float32"
                if _has_tie(trial):
                    continue
            if excess.any() and self._breaks_policy(trial):
                index = np.unravel_index(excess.argmax(), excess.shape)
                place = path + (str([int(each) for each in index]) if index else "")
                at = f" at {place}" if place else ""
                before, after = f"{number_text(theirs[index])}{at}", number_text(ours[index])
                return Fault("values", blocks, before, after, float(excess.max()))
        return None

    def _excess(self, actual: Array, expected: Array, limit: float, scale: float) -> Array:
        """Each error as a share of the output's size, or 0 where it is within the limits."""
        rtol, atol = self.tolerance.bounds or (DEFAULT_RTOL, DEFAULT_ATOL)
        errors, sizes = np.abs(widened(actual) - widened(expected)), np.abs(widened(expected))
        shares = errors / np.maximum(sizes, scale or 1)
        far = (errors > _TIMES_TOLERANCE * (atol + rtol * sizes)) & (shares > limit)
        return np.where(far, shares, 0)

    def _breaks_policy(self, trial: Trial) -> bool:
        return self.is_broken_by(*self._pair(trial))

    def is_broken_by(self, actual: Value, expected: Value) -> bool:
        comparison = OutputComparison(self.tolerance, verdict_only=True)
        comparison.add("", actual, expected)
        return any(distance_faults(self.output, comparison))

    def _has_wrong_size(self, actual: Value, expected: Value) -> bool:
        if not mismatch(actual, expected):
            return False
        varies = self._varies_with_data and not self.is_strict
        if not (isinstance(actual, np.ndarray) and isinstance(expected, np.ndarray)):
            return not varies and not any(mismatch(*self._pair(each)) for each in self._samples)
        for axis, (ours, theirs) in enumerate(zip(actual.shape, expected.shape, strict=True)):
            if ours != theirs and self._agrees_on_samples(axis):
                slack = 0 if self.same_sizes else 1  # another padding
                if self._follows_an_input(axis) or (not varies and abs(ours - theirs) > slack):
                    return True
        return False

    def _agrees_on_samples(self, axis: int) -> bool:
        shapes = ([np.shape(np.asarray(v)) for v in self._pair(each)] for each in self._samples)
        return all(ours[axis] == theirs[axis] for ours, theirs in shapes)

    def _follows_an_input(self, axis: int) -> bool:
        """Whether the control gives this axis the size of one input's axis on every probe."""
        places: set[tuple[str, int]] | None = None
        sizes = set()
        for trial in self.trials:
            size = getattr(trial.expected[self.output], "shape", ())[axis : axis + 1]
            equal = {
                (name, place)
                for name, value in trial.probe.feed.items()
                for place, each in enumerate(getattr(value, "shape", ()))
                if (each,) == size
            }
            places = equal if places is None else places & equal
            sizes.add(size)
        return bool(places) and len(sizes) > 1

    @cached_property
    def _varies_with_data(self) -> bool:
        if self.sizes_follow_data or self.tolerance.nondeterministic:
            return True
        seen: dict[str, set[str]] = {}
        for trial in self.trials:
            inputs = str([described(value) for value in trial.probe.feed.values()])
            seen.setdefault(inputs, set()).add(described(trial.expected[self.output]))
        return any(len(shapes) > 1 for shapes in seen.values())

    @cached_property
    def _samples(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.probe.reach == "sample"]

    def _pair(self, trial: Trial) -> tuple[Value, Value]:
        return trial.actual[self.output], trial.expected[self.output]


def described(value: Value) -> str:
    if isinstance(value, np.ndarray):
        return f"{'string' if value.dtype == object else value.dtype}{shape_text(value.shape)}"
    if isinstance(value, list):
        return f"a sequence of {len(value)}"
    return "nothing" if value is None else f"a map of {len(value)}"


def relative_gap(first: Value, second: Value, scale: float) -> float:
    """The largest difference as a share of `scale`. Of other values than floats, 0 or 1."""
    if mismatch(first, second):
        return np.inf
    gaps = [0.0]
    for (_, ours), (_, theirs) in zip(_tensors(first), _tensors(second), strict=True):
        if np.array_equal(ours, theirs):
            continue
        if not is_inexact(ours.dtype):
            return 1
        with np.errstate(all="ignore"):
            sizes = np.maximum(np.abs(widened(theirs)), scale or 1)
            shares = np.abs(widened(ours) - widened(theirs)) / sizes
        gaps.append(float(np.nan_to_num(shares, nan=np.inf).max()))
    return max(gaps)


def _tensors(value: Value) -> list[tuple[str, Array]]:
    """A ZipMap's scores as one matrix, which is quicker than a tensor for each."""
    scores = as_scores(value) if isinstance(value, list) else None
    return [("", scores.matrix)] if scores else list(leaves(value))


def _scale(value: Value) -> float:
    sizes = [np.abs(tensor) for _, tensor in _tensors(value) if is_inexact(tensor.dtype)]
    ordinary = max(
        (float(each.max(where=each < _MAX_SCALE, initial=0)) for each in sizes), default=0
    )
    return ordinary or max((float(each.max(initial=0)) for each in sizes), default=0)


def _has_tie(trial: Trial) -> bool:
    """Whether the two best scores of a row are so close that rounding picks the class."""
    for value in trial.expected.values():
        for _, scores in _tensors(value):
            if scores.dtype.kind == "f" and scores.ndim and scores.shape[-1] > 1:
                second, best = np.moveaxis(np.partition(scores, -2)[..., -2:], -1, 0)
                if (best - second <= _TIE * np.abs(best)).any():
                    return True
    return False
