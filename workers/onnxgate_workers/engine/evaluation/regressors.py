"""Read a regressor's output beside its labels."""

import numpy as np

from onnxgate_workers.engine.evaluation.predictions import (
    LabelMismatch,
    Residuals,
    require_one_each,
    row_count,
)
from onnxgate_workers.engine.values import Array, Value

#: A wider matrix is a signal, and not a list of targets that each have a scale of their own.
_MAX_TARGETS = 256


class RegressorReader:
    def __init__(self) -> None:
        self._parts: list[tuple[Array, ...]] = []

    def add(self, actual: Value, labels: Array) -> int:
        """Returns the number of rows."""
        if not isinstance(actual, np.ndarray) or object in (actual.dtype, labels.dtype):
            raise LabelMismatch("an error needs a tensor of numbers on both sides")
        require_one_each(actual, labels)
        if not actual.size:
            return 0
        targets = actual.shape[1] if actual.ndim == 2 and actual.shape[1] <= _MAX_TARGETS else 1
        shape = (row_count(actual), -1, targets)
        answers, truth = (np.real(each).astype(float).reshape(shape) for each in (actual, labels))
        mean = truth.mean(axis=1)
        with np.errstate(all="ignore"):
            errors = np.abs(answers - truth)
            sums = (errors.sum(axis=1), np.square(errors).sum(axis=1))
            spread = np.square(truth - mean[:, None]).sum(axis=1)
            counts = np.full(mean.shape, answers.shape[1])
            self._parts.append((counts, *sums, mean, spread, answers.mean(axis=1)))
        return len(mean)

    def finish(self) -> Residuals:
        parts = self._parts
        if len({part[0].shape[1] for part in parts}) > 1:
            parts = [_as_one_target(*part) for part in parts]
        counts, absolute, squared, labels, spread, answers = map(
            np.concatenate, zip(*parts, strict=True)
        )
        finite = np.asarray(np.isfinite(squared).all(axis=1))
        rows = np.arange(len(counts))
        return Residuals(rows, finite, counts, absolute, squared, labels, spread, answers)


def _as_one_target(
    counts: Array, absolute: Array, squared: Array, labels: Array, spread: Array, answers: Array
) -> tuple[Array, ...]:
    """Columns whose number varies from case to case are the steps of one target."""
    mean = labels.mean(axis=1, keepdims=True)
    spread = spread + counts * np.square(labels - mean)
    sums = [each.sum(axis=1, keepdims=True) for each in (counts, absolute, squared, spread)]
    return (*sums[:3], mean, sums[3], answers.mean(axis=1, keepdims=True))
