"""One output's accuracy or mean error against labels, added up over cases."""

import unicodedata
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from onnxgate.domain.signature import shape_text
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.comparison import classes
from onnxgate_workers.engine.comparison.measures import number_text, widened
from onnxgate_workers.engine.comparison.output_comparison import RunningMean
from onnxgate_workers.engine.values import Array, Value, dtype_text


class _LabelMismatch(ValueError):
    pass


@dataclass
class LabelMetrics:
    tolerance: Tolerance
    accuracy: RunningMean = field(default_factory=RunningMean)
    mean_error: RunningMean = field(default_factory=RunningMean)
    mismatch: str | None = None

    def add(self, case: str, actual: Value, labels: Value) -> None:
        if not isinstance(labels, np.ndarray):
            return
        try:
            if self.tolerance.needs_accuracy:
                hits = _hits(actual, labels)
                self.accuracy.add(float(hits.sum()), hits.size)
            if self.tolerance.needs_mean_error:
                self.mean_error.add(float(_errors(actual, labels).sum()), labels.size)
        except _LabelMismatch as cause:
            self.mismatch = self.mismatch or f"in case `{case}`: {cause}"


def _hits(actual: Value, labels: Array) -> Array:
    if scores := classes.as_scores(actual):
        names = np.array(scores.classes, object if isinstance(scores.classes[0], str) else None)
        return _equal(np.asarray(names[classes.comparable(scores.matrix).argmax(axis=-1)]), labels)
    if not isinstance(actual, np.ndarray):
        raise _LabelMismatch("it is neither a tensor nor a sequence of maps")
    if not actual.size or not classes.holds_scores(actual):
        return _equal(actual, labels)
    if labels.dtype == object:
        raise _LabelMismatch(
            "it gives scores, and the labels are text. Label each class by its index"
        )
    values, truth = classes.comparable(actual), classes.comparable(labels)
    if values.ndim == 0 or values.shape[-1] == 1:
        return _binary_hits(values, truth)
    if truth.size == values.size:
        one_hot = classes.are_probabilities(truth) and np.allclose(truth.sum(axis=-1), 1)
        if not one_hot or (values.ndim == 1 and not classes.is_softmax(values)):
            return _binary_hits(values, truth)
        _require_one_each(values, truth)
        truth = np.asarray(truth.reshape(values.shape).argmax(axis=-1))
    _require_classes(truth, values.shape[-1])
    return _equal(np.asarray(values.argmax(axis=-1)), truth)


def _binary_hits(values: Array, truth: Array) -> Array:
    """Each value is a probability of its own, or a class that is written as a float."""
    if (values == np.round(values)).all():
        return _equal(values, truth)
    if not classes.are_probabilities(values):
        raise _LabelMismatch(
            "it gives one number for each label, and that is neither a probability nor a class. "
            "Use `max_mean_error` for a regression"
        )
    _require_classes(truth, 2)
    return _equal(values > classes.THRESHOLD, truth)


def _equal(predictions: Array, labels: Array) -> Array:
    _require_one_each(predictions, labels)
    if (predictions.dtype == object) != (labels.dtype == object):
        raise _LabelMismatch(
            f"it predicts {dtype_text(predictions)}, and the labels are {dtype_text(labels)}"
        )
    if labels.dtype == object:  # macOS writes an accent as a character of its own
        composed = np.frompyfunc(partial(unicodedata.normalize, "NFC"), 1, 1)
        return np.asarray(composed(predictions.ravel()) == composed(labels.ravel()), bool)
    return np.asarray(predictions.ravel() == labels.ravel())


def _require_classes(labels: Array, count: int) -> None:
    wrong = (labels != np.round(labels)) | (labels < 0) | (labels >= count)
    if wrong.any():
        raise _LabelMismatch(
            f"its classes are 0 to {count - 1}, and a label is {number_text(labels[wrong].flat[0])}"
        )


def _errors(actual: Value, labels: Array) -> Array:
    if not isinstance(actual, np.ndarray) or object in (actual.dtype, labels.dtype):
        raise _LabelMismatch("a mean error needs a tensor of numbers on both sides")
    _require_one_each(actual, labels)
    return np.asarray(np.abs(widened(actual).ravel() - widened(labels).ravel()))


def _require_one_each(predictions: Array, labels: Array) -> None:
    if predictions.squeeze().shape != labels.squeeze().shape:
        raise _LabelMismatch(
            f"its predictions have the shape {shape_text(predictions.shape)}, and the labels "
            f"{shape_text(labels.shape)}"
        )
