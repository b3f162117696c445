"""Collect one output's predictions for the labelled rows, with each row's name and slices."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onnxgate.domain.errors import quoted, suggestion
from onnxgate.domain.evaluation import REGRESSION_METRICS, SCORE_METRICS, MetricName
from onnxgate.domain.signature import Port
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.comparison.classes import is_dynamic_vector, row_names
from onnxgate_workers.engine.evaluation.class_names import ClassHints, factorize
from onnxgate_workers.engine.evaluation.classifiers import ClassifierReader
from onnxgate_workers.engine.evaluation.predictions import (
    Classifications,
    LabelMismatch,
    Predictions,
    Residuals,
)
from onnxgate_workers.engine.evaluation.regressors import RegressorReader
from onnxgate_workers.engine.goldens.columns import rows_of
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.values import Array, Value

_MAX_SLICE_VALUES = 1000


@dataclass(frozen=True)
class LabelledPredictions:
    """Each side is there if a metric needs it."""

    classifications: Classifications | None
    residuals: Residuals | None

    @property
    def sides(self) -> list[Predictions]:
        return [side for side in (self.classifications, self.residuals) if side]

    def for_metric(self, metric: MetricName) -> Predictions:
        found = self.residuals if metric in REGRESSION_METRICS else self.classifications
        assert found is not None
        return found


class SliceError(ValueError):
    """A sentence that says why a column gives no slices."""


class LabelledOutput:
    def __init__(
        self,
        port: Port,
        tolerance: Tolerance,
        hints: ClassHints,
        slice_inputs: Mapping[str, str] | None = None,
    ) -> None:
        """`slice_inputs` maps earlier names of inputs to their names now. None keeps no slices."""
        metrics = tolerance.metric_limits.keys()
        self._port = port
        self._regressor = RegressorReader() if metrics & REGRESSION_METRICS else None
        self._classifier = None
        if metrics - REGRESSION_METRICS:
            self._classifier = ClassifierReader(hints, needs_scores=bool(metrics & SCORE_METRICS))
        self._slice_inputs = slice_inputs or {}
        columns = [] if slice_inputs is None else tolerance.slices
        self._slices: dict[str, list[Array]] = {column: [] for column in columns}
        self._known_columns: dict[str, None] = {}
        self._names: list[Array] = []
        self._mismatch: str | None = None

    def add(self, case: GoldenCase, actual: Value) -> None:
        labels, indices = case.labels_for(self._port.name)
        if self._mismatch or not isinstance(labels, np.ndarray):
            return
        try:
            count = self._read(
                actual if indices is None else rows_of(actual, indices), labels, case
            )
            if count:
                names = row_names(case.name, case.rows, count)
                self._names.append(names if indices is None else names[indices])
                self._add_slices(case, indices, count)
        except LabelMismatch as cause:
            self._mismatch = f" in case `{case.row_name(0)}`: {cause}"

    def predictions(self) -> LabelledPredictions | None:
        """None without labels. The text of a LabelMismatch follows the words "its labels"."""
        if self._mismatch:
            raise LabelMismatch(self._mismatch)
        if not self._names:
            return None
        try:
            return LabelledPredictions(
                self._classifier.finish() if self._classifier else None,
                self._regressor.finish() if self._regressor else None,
            )
        except LabelMismatch as cause:
            raise LabelMismatch(f": {cause}") from None

    @cached_property
    def row_names(self) -> Array:
        return np.concatenate(self._names)

    def slices(self, column: str) -> tuple[list[str], Array]:
        """The name of each slice, and the index of each row's."""
        known = self._known_columns
        if column not in known and self._slice_inputs.get(column) not in known:
            raise SliceError(
                f"The policy slices by `{column}`, and the labelled goldens have no such column."
                f"{suggestion(column, known)} They can be sliced by {quoted(known)}."
            )
        values, codes = factorize(np.concatenate(self._slices[column]))
        if len(values) > _MAX_SLICE_VALUES:
            raise SliceError(
                f"The column `{column}` has {len(values):,} different values, and a slice column "
                f"may have {_MAX_SLICE_VALUES:,}. Add a column that groups them."
            )
        return [f"{column}={value}" for value in values], codes

    def _read(self, actual: Value, labels: Array, case: GoldenCase) -> int:
        is_batch = case.rows is not None or is_dynamic_vector(self._port)
        counts = set()
        if self._classifier:
            counts.add(self._classifier.add(actual, labels, is_batch=is_batch))
        if self._regressor:
            counts.add(self._regressor.add(actual, labels))
        if len(counts) > 1:
            raise LabelMismatch("it cannot be read both as a classifier's and as a regressor's")
        return counts.pop()

    def _add_slices(self, case: GoldenCase, indices: Array | None, count: int) -> None:
        if self._slices:
            self._known_columns |= dict.fromkeys(case.slice_names())
        for column, parts in self._slices.items():
            values = case.slice_values(column)
            if values is None:
                values = case.slice_values(self._slice_inputs.get(column, column))
            values = np.array([""], object) if values is None else values.ravel()
            if indices is not None:
                values = values[indices]
            if len(values) not in (1, count):
                raise LabelMismatch(f"it has {count} rows, and `{column}` has {len(values)} values")
            parts.append(np.broadcast_to(values, count))
