"""Figures for one pair of values. Nothing broadcasts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxgate.domain.signature import shape_text
from onnxgate_workers.engine.values import Array, Value, dtype_text, is_inexact, kind_of


@dataclass(frozen=True)
class Distance:
    """How far a tensor is from its expected value, element by element."""

    values: int
    outside: int
    max_abs_error: float
    ratio: float
    """The worst error over what the tolerance allows there. Above 1 is outside."""
    index: list[int]
    actual: Any
    expected: Any


def misfit(actual: Value, expected: Value, *, sizes: bool = True, path: str = "") -> str | None:
    """Why two values cannot be compared element by element, if they cannot."""
    at = f" at {path}" if path else ""
    if kind_of(actual) != kind_of(expected):
        return f"it is a {kind_of(actual)}{at}, not a {kind_of(expected)}"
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
    faults = (misfit(a, e, sizes=sizes, path=f"{path}[{key!r}]") for key, a, e in pairs)
    return next(filter(None, faults), None)


def misplaced_non_finite(actual: Array, expected: Array) -> str | None:
    """NaN and each infinity must stand where they are expected, and nowhere else."""
    if not is_inexact(actual.dtype) or (np.isfinite(actual).all() and np.isfinite(expected).all()):
        return None
    ours, theirs = widened(actual), widened(expected)
    agree = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    wrong = ~agree & ~(np.isfinite(ours) & np.isfinite(theirs))
    if not wrong.any():
        return None
    index = _index(int(np.argmax(wrong)), actual.shape)
    return (
        f"{int(wrong.sum())} of {wrong.size} values are NaN or inf on one side only; the first is "
        f"{number_text(ours[*index])} against {number_text(theirs[*index])} at {index}"
    )


def distance(actual: Array, expected: Array, rtol: float, atol: float) -> Distance:
    """For tensors of one shape and dtype, not empty. Only floats have a tolerance."""
    if is_inexact(actual.dtype):
        ours, theirs = _finite_part(actual), _finite_part(expected)
        with np.errstate(all="ignore"):
            error = np.abs(ours - theirs)
            ratios = np.where(error > 0, error / (atol + rtol * np.abs(theirs)), 0)
    else:
        differs = np.asarray(actual != expected)
        numeric = actual.dtype != object
        error = np.abs(widened(actual) - widened(expected)) if numeric else differs
        ratios = np.where(differs, np.inf, 0)
    outside = ratios > 1
    unbounded = np.isinf(ratios).any()
    worst = int(np.argmax(np.where(outside, error + 1, 0) if unbounded else ratios))
    index = _index(worst, actual.shape)
    return Distance(
        values=actual.size,
        outside=int(outside.sum()),
        max_abs_error=float(np.max(error)),
        ratio=float(np.max(ratios)),
        index=index,
        actual=actual[*index],
        expected=expected[*index],
    )


def least_cosine(actual: Array, expected: Array) -> float:
    """The least cosine similarity of a sample: a slice along the first axis, or a lone vector."""
    samples = len(actual) if actual.ndim > 1 else 1
    ours, theirs = (_finite_part(array).reshape(samples, -1) for array in (actual, expected))
    with np.errstate(all="ignore"):
        norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        cosines = np.real((ours * np.conj(theirs)).sum(axis=1)) / norms
    cosines = np.where((ours == theirs).all(axis=1), 1, np.nan_to_num(cosines))
    return float(np.clip(cosines.min(), -1, 1))


def top_agreement(actual: Array, expected: Array, k: int) -> tuple[float, int]:
    """The summed overlap of each row's `k` best classes, and the number of rows."""
    if not is_inexact(actual.dtype):
        return float(np.sum(actual == expected)), actual.size  # these are classes already
    k = min(k, actual.shape[-1] if actual.ndim else 1)
    ours, theirs = (_best_classes(array, k) for array in (actual, expected))
    both = np.sort(np.concatenate([ours, theirs], axis=1), axis=1)
    return float((both[:, 1:] == both[:, :-1]).sum() / k), len(both)


def as_scores(value: Value) -> tuple[Array, list[int | str]] | None:
    """A ZipMap's sequence of maps as a matrix, and the class of each column."""
    rows = [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []
    if not rows:
        return None
    classes = sorted(rows[0])
    return np.array([[row[key] for key in classes] for row in rows]), classes


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def number_text(value: Any) -> str:
    if isinstance(value, str):
        return repr(value[:80])
    if not is_inexact(np.asarray(value).dtype):
        return str(value)
    return f"{widened(np.asarray(value)).item():.7g}".replace("nan", "NaN")


def _best_classes(scores: Array, k: int) -> Array:
    rows = np.real(_finite_part(scores)).reshape(-1, scores.shape[-1] if scores.ndim else 1)
    if rows.shape[1] == 1:
        return (rows > 0.5).astype(np.int64)  # one column is a binary classifier's probability
    if k == 1:
        return np.asarray(rows.argmax(axis=1, keepdims=True))
    return np.argpartition(-rows, k - 1, axis=1)[:, :k]


def _finite_part(array: Array) -> Array:
    wide = widened(array)
    return np.where(np.isfinite(wide), wide, 0)


def _index(flat: int, shape: tuple[int, ...]) -> list[int]:
    return [int(position) for position in np.unravel_index(flat, shape)]
