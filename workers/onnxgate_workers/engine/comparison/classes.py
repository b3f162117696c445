"""Read an output as a classifier's answer: scores for each class, or the classes themselves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxgate.domain.signature import Port
from onnxgate_workers.engine.comparison.measures import widened
from onnxgate_workers.engine.values import Array, Value, is_inexact

THRESHOLD = 0.5
_ROUNDING = 1e-5  # a forest's probabilities are sums in float32, and stray past 0 and 1


class Scores(NamedTuple):
    matrix: Array
    classes: list[int | str]
    """The class of each column."""


class TopClasses(NamedTuple):
    """Each prediction's best classes on both sides, one per column."""

    ours: Array
    theirs: Array

    @property
    def overlaps(self) -> Array:
        """For each prediction, the share of its classes that both sides have."""
        if self.ours.shape[1] == 1:
            return np.asarray(self.ours == self.theirs, float).ravel()
        both = np.sort(np.concatenate(self, axis=1), axis=1)
        return np.asarray((both[:, 1:] == both[:, :-1]).sum(axis=1) / self.ours.shape[1])

    def disagreements(
        self, rows: Array, names: Array | None, labels: Array | None
    ) -> Iterator[dict[str, str | None]]:
        """The first prediction that differs in each row. `names` has the class of each column."""
        per_row = len(self.ours) // len(rows)
        entries = np.flatnonzero(self.overlaps < 1)
        known = labels.ravel() if labels is not None and labels.size == len(self.ours) else None
        for entry in entries[np.diff(entries // per_row, prepend=-1) > 0]:
            ours, theirs = (side[entry] if names is None else names[side[entry]] for side in self)
            yield {
                "case": rows[entry // per_row],
                "label": None if known is None or known[entry] is None else str(known[entry])[:80],
                "answer": ", ".join(map(str, ours))[:80],
                "baseline": ", ".join(map(str, theirs))[:80],
            }


def as_scores(value: Value) -> Scores | None:
    """A map from class to score, a ZipMap's sequence of them or a block's columns, as a matrix."""
    if isinstance(value, dict) and value:
        columns = [value[key] for key in sorted(value)]
        vectors = [each for each in columns if isinstance(each, np.ndarray) and each.ndim == 1]
        if len(vectors) == len(columns) and len(set(map(len, vectors))) == 1:
            return Scores(np.stack(vectors, axis=1), sorted(value))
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
    return bool(((scores >= -_ROUNDING) & (scores <= 1 + _ROUNDING)).all())


def is_softmax(vector: Array) -> bool:
    """Whether a lone vector is one sample's scores, rather than a probability for each sample."""
    total = float(comparable(vector).sum())
    return vector.size > 1 and (not are_probabilities(vector) or abs(total - 1) < 0.01)


def is_dynamic_vector(port: Port | None) -> bool:
    """Whether an output is declared as a vector of any length, such as one value per sample."""
    shape = port.shape if port else None
    return shape is not None and len(shape) == 1 and not isinstance(shape[0], int)


def top_classes(actual: Array, expected: Array, k: int) -> TopClasses | None:
    """None where any output would agree.

    That is so with no more than `k` classes, or with one column that is not a binary classifier's
    probability.
    """
    if not holds_scores(actual):
        return TopClasses(actual.reshape(-1, 1), expected.reshape(-1, 1))
    width = actual.shape[-1] if actual.ndim else 1
    ours, theirs = (comparable(array).reshape(-1, width) for array in (actual, expected))
    if width == k == 1 and are_probabilities(expected):
        return TopClasses((ours > THRESHOLD).astype(int), (theirs > THRESHOLD).astype(int))
    return TopClasses(_best(ours, k), _best(theirs, k)) if width > k else None


def row_names(case: str, rows: Array | None, count: int) -> Array:
    """A block's own names, or names for the rows of a case that is a batch."""
    if rows is not None:
        return rows
    return np.array([case] if count == 1 else [f"{case}[{row}]" for row in range(count)], object)


def comparable(scores: Array) -> Array:
    """Scores that sort: NaN is the worst, and a masked class stays at -inf."""
    real = np.real(widened(scores))
    return np.where(np.isnan(real), -np.inf, real)


def _best(rows: Array, k: int) -> Array:
    if k == 1:
        return np.asarray(rows.argmax(axis=1, keepdims=True))
    return np.argpartition(-rows, k - 1, axis=1)[:, :k]
