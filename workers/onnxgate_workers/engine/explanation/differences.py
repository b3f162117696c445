"""How far a value is from the control's, as one number."""

import math
from typing import NamedTuple

import numpy as np

from onnxgate.domain.explanation import SuspectKind
from onnxgate_workers.engine.values import Array, Value, Values, is_inexact, leaves

_BLOCK = 2**20


class Difference(NamedTuple):
    error: float
    kind: SuspectKind = "values"


def comparable(actual: Value, expected: Value) -> bool:
    """Whether both hold floats, or both do not. A quantized value never equals its float."""
    pairs = zip(leaves(actual), leaves(expected), strict=False)
    return type(actual) is type(expected) and all(
        is_inexact(ours.dtype) == is_inexact(theirs.dtype) for (_, ours), (_, theirs) in pairs
    )


def difference(actual: Value, expected: Value) -> Difference:
    ours, theirs = dict(leaves(actual)), dict(leaves(expected))
    if _shapes(ours) != _shapes(theirs) or not comparable(actual, expected):
        return Difference(math.inf, "shape")
    error = max((_relative_error(ours[path], theirs[path]) for path in ours), default=0.0)
    return Difference(error, "values" if math.isfinite(error) else "non_finite")


def largest_error(actual: Values, expected: Values) -> float:
    """The largest error among the outputs that both have."""
    shared = actual.keys() & expected.keys()
    return max((difference(actual[name], expected[name]).error for name in shared), default=0.0)


def _shapes(tensors: dict[str, Array]) -> dict[str, tuple[int, ...]]:
    return {path: tensor.shape for path, tensor in tensors.items()}


def _relative_error(actual: Array, expected: Array) -> float:
    if not is_inexact(expected.dtype):
        return float(np.mean(actual != expected)) if expected.size else 0.0
    wide = np.complex128 if "c" in (actual.dtype.kind, expected.dtype.kind) else np.float64
    actual, expected = actual.ravel(), expected.ravel()
    error = size = 0.0
    for start in range(0, expected.size, _BLOCK):
        ours, theirs = (each[start : start + _BLOCK].astype(wide) for each in (actual, expected))
        if not (finite := np.isfinite(ours) & np.isfinite(theirs)).all():
            if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
                return math.inf
            ours, theirs = ours[finite], theirs[finite]
        error = math.hypot(error, np.linalg.norm(ours - theirs))
        size = math.hypot(size, np.linalg.norm(theirs))
    return error / size if size else float(error > 0)
