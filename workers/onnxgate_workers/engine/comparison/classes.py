"""Read an output as a classifier's answer: scores for each class, or the classes themselves."""

from typing import NamedTuple

import numpy as np

from onnxgate_workers.engine.comparison.measures import widened
from onnxgate_workers.engine.values import Array, Value, is_inexact

THRESHOLD = 0.5


class Scores(NamedTuple):
    matrix: Array
    classes: list[int | str]
    """The class of each column."""


def as_scores(value: Value) -> Scores | None:
    """A map from class to score, or a ZipMap's sequence of them, as a matrix."""
    items = value if isinstance(value, list) else [value]
    rows = [row for row in items if isinstance(row, dict)]
    if not rows or not rows[0] or any(row.keys() != rows[0].keys() for row in rows):
        return None
    classes = sorted(rows[0])
    cells = [row[key] for row in rows for key in classes]
    if not all(isinstance(cell, np.ndarray) and cell.size == 1 for cell in cells):
        return None
    return Scores(np.array(cells).reshape(len(rows), -1), classes)


def holds_scores(array: Array) -> bool:
    """Floats and a quantized classifier's matrix hold scores. Other tensors hold classes."""
    quantized = array.dtype in (np.int8, np.uint8) and array.ndim == 2 and array.shape[1] > 1
    return quantized or is_inexact(array.dtype)


def are_probabilities(array: Array) -> bool:
    scores = comparable(array)
    return bool(((scores >= 0) & (scores <= 1 + 1e-6)).all())


def is_softmax(vector: Array) -> bool:
    """Whether a lone vector is one sample's scores, rather than a probability for each sample."""
    total = float(comparable(vector).sum())
    return vector.size > 1 and (not are_probabilities(vector) or abs(total - 1) < 0.01)


def top_agreement(actual: Array, expected: Array, k: int) -> tuple[float, int] | None:
    """The summed overlap of each row's `k` best classes, and the number of rows.

    None where any output would agree: with no more than `k` classes, or with one column that is
    not a binary classifier's probability.
    """
    if not holds_scores(actual):
        return float(np.sum(actual == expected)), actual.size
    width = actual.shape[-1] if actual.ndim else 1
    ours, theirs = (comparable(array).reshape(-1, width) for array in (actual, expected))
    if width == k == 1 and are_probabilities(expected):
        return float(np.sum((ours > THRESHOLD) == (theirs > THRESHOLD))), len(ours)
    if width <= k:
        return None
    both = np.sort(np.concatenate([_best(ours, k), _best(theirs, k)], axis=1), axis=1)
    return float((both[:, 1:] == both[:, :-1]).sum() / k), len(both)


def comparable(scores: Array) -> Array:
    """Scores that sort: NaN is the worst, and a masked class stays at -inf."""
    real = np.real(widened(scores))
    return np.where(np.isnan(real), -np.inf, real)


def _best(rows: Array, k: int) -> Array:
    if k == 1:
        return np.asarray(rows.argmax(axis=1, keepdims=True))
    return np.argpartition(-rows, k - 1, axis=1)[:, :k]
