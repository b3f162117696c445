"""One output's accuracy or mean error against labels, added up over cases."""

from dataclasses import dataclass, field

import numpy as np

from onnxgate.domain.signature import shape_text
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.comparison.measures import as_scores, widened
from onnxgate_workers.engine.comparison.tally import Share
from onnxgate_workers.engine.values import Array, Value, dtype_text, is_inexact


class _Mismatch(ValueError):
    pass


@dataclass
class Quality:
    tolerance: Tolerance
    accuracy: Share = field(default_factory=Share)
    mean_error: Share = field(default_factory=Share)
    misfit: str | None = None

    def add(self, case: str, actual: Value, labels: Value) -> None:
        if not isinstance(labels, np.ndarray):
            return
        try:
            if self.tolerance.needs_accuracy:
                hits = _hits(actual, labels)
                self.accuracy.add(float(hits.sum()), hits.size)
            if self.tolerance.needs_mean_error:
                self.mean_error.add(float(_errors(actual, labels).sum()), labels.size)
        except _Mismatch as cause:
            self.misfit = self.misfit or f"in case `{case}`: {cause}"


def _hits(actual: Value, labels: Array) -> Array:
    predictions = _predictions(actual)
    one_hot = isinstance(actual, np.ndarray) and labels.shape == actual.shape
    if one_hot and labels.size != predictions.size and labels.dtype != object:
        labels = np.asarray(labels.argmax(axis=-1))
    _require_one_each(predictions, labels)
    if (predictions.dtype == object) != (labels.dtype == object):
        raise _Mismatch(
            f"it predicts {dtype_text(predictions)} classes, and the labels are {dtype_text(labels)}"
        )
    return np.asarray(predictions.ravel() == labels.ravel())


def _predictions(actual: Value) -> Array:
    if scores := as_scores(actual):
        matrix, classes = scores
        names = np.array(classes, object if isinstance(classes[0], str) else None)
        return np.asarray(names[matrix.argmax(axis=-1)])
    if not isinstance(actual, np.ndarray):
        raise _Mismatch("it is neither a tensor nor a sequence of maps")
    if not is_inexact(actual.dtype):
        return actual
    if actual.ndim > 1 and actual.shape[-1] > 1:
        return np.asarray(widened(actual).argmax(axis=-1))
    return np.asarray(widened(actual) > 0.5)  # a binary classifier's probability


def _errors(actual: Value, labels: Array) -> Array:
    if not isinstance(actual, np.ndarray) or object in (actual.dtype, labels.dtype):
        raise _Mismatch("a mean error needs a tensor of numbers on both sides")
    _require_one_each(actual, labels)
    return np.asarray(np.abs(widened(actual).ravel() - widened(labels).ravel()))


def _require_one_each(predictions: Array, labels: Array) -> None:
    if predictions.squeeze().shape != labels.squeeze().shape:
        raise _Mismatch(
            f"its predictions have the shape {shape_text(predictions.shape)}, and the labels "
            f"{shape_text(labels.shape)}"
        )
