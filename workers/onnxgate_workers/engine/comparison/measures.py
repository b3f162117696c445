"""Figures for one pair of values. Nothing broadcasts."""

from typing import Any, NamedTuple

import numpy as np

from onnxgate.domain.signature import shape_text
from onnxgate_workers.engine.values import Array, Value, dtype_text, is_inexact, kind_of

_KINDS = {
    "tensor": "a tensor",
    "sequence": "a sequence",
    "map": "a map",
    "optional": "an empty optional",
}


class Errors(NamedTuple):
    """How far a tensor is from its expected value, element by element."""

    sizes: Array
    outside: Array
    ratios: Array
    """Each error over what the tolerance allows there. Above 1 is outside."""

    def worst(self) -> list[int]:
        unbounded = np.isinf(self.ratios).any()
        ranked = np.where(self.outside, self.sizes, 0) if unbounded else self.ratios
        return _index(int(np.argmax(ranked)), self.sizes.shape)


def mismatch(actual: Value, expected: Value, *, sizes: bool = True, path: str = "") -> str | None:
    """Why two values cannot be compared element by element, if they cannot."""
    at = f" at {path}" if path else ""
    if kind_of(actual) != kind_of(expected):
        return f"it is {_KINDS[kind_of(actual)]}{at}, not {_KINDS[kind_of(expected)]}"
    pairs: list[tuple[Any, Value, Value]] = []
    if isinstance(actual, np.ndarray) and isinstance(expected, np.ndarray):
        if dtype_text(actual) != dtype_text(expected):
            return f"its dtype{at} is {dtype_text(actual)}, not {dtype_text(expected)}"
        if actual.shape != expected.shape and (sizes or actual.ndim != expected.ndim):
            return f"its shape{at} is {shape_text(actual.shape)}, not {shape_text(expected.shape)}"
    elif isinstance(actual, list) and isinstance(expected, list):
        if sizes and len(actual) != len(expected):
            return f"it has {len(actual)} elements{at}, not {len(expected)}"
        pairs = [(i, a, e) for i, (a, e) in enumerate(zip(actual, expected, strict=False))]
    elif isinstance(actual, dict) and isinstance(expected, dict):
        if actual.keys() != expected.keys():
            return f"its keys{at} are {sorted(actual)[:10]}, not {sorted(expected)[:10]}"
        pairs = [(key, actual[key], expected[key]) for key in actual]
    faults = (mismatch(a, e, sizes=sizes, path=f"{path}[{key!r}]") for key, a, e in pairs)
    return next(filter(None, faults), None)


def misplaced_non_finite(actual: Array, expected: Array) -> Array | None:
    """Where NaN or an infinity is on one side only, if anywhere."""
    if not is_inexact(actual.dtype) or (np.isfinite(actual).all() and np.isfinite(expected).all()):
        return None
    ours, theirs = widened(actual), widened(expected)
    agree = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    wrong = np.asarray(~agree & ~(np.isfinite(ours) & np.isfinite(theirs)))
    return wrong if wrong.any() else None


def errors(actual: Array, expected: Array, bounds: tuple[float, float] | None) -> Errors:
    """For tensors of one shape and dtype. With no (rtol, atol), values must be equal."""
    if np.array_equal(actual, expected):  # the usual case, which needs no copies in float64
        return Errors(*(np.zeros(actual.shape, kind) for kind in (float, bool, float)))
    rtol, atol = bounds or (0, 0)
    allowed: Array | float = 0
    with np.errstate(all="ignore"):
        if is_inexact(actual.dtype):
            theirs = _finite_part(expected)
            sizes, allowed = np.abs(_finite_part(actual) - theirs), atol + rtol * np.abs(theirs)
            if (misplaced := misplaced_non_finite(actual, expected)) is not None:
                sizes = np.where(misplaced, np.inf, sizes)
        elif actual.dtype == object:
            sizes = np.asarray(actual != expected, float)
        else:
            sizes = _integer_gaps(actual, expected).astype(float)
            allowed = atol + rtol * np.abs(widened(expected))
        ratios = np.nan_to_num(sizes / allowed, nan=0, posinf=np.inf)
    return Errors(np.asarray(sizes), np.asarray(sizes > allowed), np.asarray(ratios))


def cosines(actual: Array, expected: Array) -> Array | None:
    """The cosine similarity of each sample: a slice along the first axis, or a lone vector.

    None if a sample is a single value, whose cosine shows only its sign.
    """
    samples = len(actual) if actual.ndim > 1 else 1
    if actual.size == samples:
        return None
    ours, theirs = (_finite_part(array).reshape(samples, -1) for array in (actual, expected))
    equal = (ours == theirs).all(axis=1)
    with np.errstate(all="ignore"):
        # Scaled, so that the squares neither overflow nor vanish.
        ours, theirs = (rows / np.abs(rows).max(axis=1, keepdims=True) for rows in (ours, theirs))
        norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        found = np.real((ours * np.conj(theirs)).sum(axis=1)) / norms
    return np.asarray(np.clip(np.where(equal, 1, np.nan_to_num(found)), -1, 1))


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def number_text(value: Any) -> str:
    if isinstance(value, str):
        return repr(value[:80])
    if not is_inexact(np.asarray(value).dtype):
        return str(value)
    wide = widened(np.asarray(value)).item()
    # The fewest digits that distinguish this value from its neighbours in its own type.
    text = str(value) if np.asarray(value).dtype.kind in "fc" else f"{wide:.7g}"
    return text.removesuffix(".0").replace("nan", "NaN")


def _integer_gaps(actual: Array, expected: Array) -> Array:
    """Exact, where float64 would round both sides of a large integer to one value."""
    wide = np.uint64 if actual.dtype == np.uint64 else np.int64
    ours, theirs = actual.astype(wide).ravel(), expected.astype(wide).ravel()
    gaps = np.maximum(ours, theirs).astype(np.uint64) - np.minimum(ours, theirs).astype(np.uint64)
    return np.asarray(gaps.reshape(actual.shape))


def _finite_part(array: Array) -> Array:
    if np.isfinite(wide := widened(array)).all():
        return wide
    return np.where(np.isfinite(wide), wide, 0)


def _index(flat: int, shape: tuple[int, ...]) -> list[int]:
    return [int(position) for position in np.unravel_index(flat, shape)]
