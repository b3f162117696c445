"""What a model predicted for the labelled rows, in the form that metrics are computed from."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from onnxgate.domain.signature import shape_text
from onnxgate_workers.engine.values import Array

ClassName = int | float | str


class LabelMismatch(ValueError):
    """The labels cannot judge this output. The text continues a sentence about the output."""


@dataclass(frozen=True)
class Predictions:
    """Each array has one entry per prediction."""

    rows: Array
    """The labelled row of each. A row has many if it is a sequence of tokens, or an image."""
    finite: Array
    """False where the model gave NaN."""

    def take(self, entries: Array) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(
            self,
            **{key: v[entries] if isinstance(v, np.ndarray) else v for key, v in values.items()},
        )


@dataclass(frozen=True)
class Classifications(Predictions):
    """Classes are given by their index in `classes`."""

    classes: list[ClassName]
    positive: int | None
    """The class that metrics are about. None averages over all classes."""
    labels: Array
    answers: Array
    scores: Array | None = None
    """One column per class, which ranks the entries."""
    losses: Array | None = None

    @property
    def positive_class(self) -> ClassName | None:
        return None if self.positive is None else self.classes[self.positive]


@dataclass(frozen=True)
class Residuals(Predictions):
    """One entry per row, with a column per target. A row of many values keeps only their sums."""

    counts: Array
    absolute: Array
    squared: Array
    labels: Array
    """The mean of the row's labels."""
    spread: Array
    """The summed squares of the labels' distances from that mean."""
    answers: Array


def require_one_each(predictions: Array, labels: Array) -> None:
    if predictions.squeeze().shape != labels.squeeze().shape:
        raise LabelMismatch(
            f"its predictions have the shape {shape_text(predictions.shape)}, and the labels "
            f"{shape_text(labels.shape)}"
        )


def row_count(predictions: Array) -> int:
    return len(predictions) if predictions.ndim else 1
