"""Apply each metric's limits to all labelled rows, and its relative limits to each slice too."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onnxgate.domain.evaluation import (
    POSITIVE_CLASS_METRICS,
    REGRESSION_METRICS,
    SCORE_METRICS,
    Breach,
    MetricLimits,
    MetricName,
)
from onnxgate.domain.reports import Outcome
from onnxgate_workers.engine.comparison.output_comparison import finite_or_none
from onnxgate_workers.engine.evaluation.bootstrap import PairedBootstrap
from onnxgate_workers.engine.evaluation.labelled_output import LabelledPredictions
from onnxgate_workers.engine.evaluation.metrics import compute
from onnxgate_workers.engine.evaluation.predictions import Classifications, ClassName, Predictions
from onnxgate_workers.engine.values import Array

#: A column's slice names, and the index of each row's slice.
Slicing = tuple[list[str], Array]


@dataclass(frozen=True)
class MetricResult:
    metric: MetricName
    slice: str | None
    rows: int
    value: float
    """NaN if it is undefined. So is `baseline` if there is none."""
    baseline: float
    change: float
    """On the rows for which the baseline gave numbers."""
    positive_class: ClassName | None
    """The class that the metric is about, if it is about one."""
    breaches: tuple[Breach, ...] = ()
    outcome: Outcome = "pass"

    def entry(self, output: str) -> dict[str, Any]:
        """As `details.evaluation` lists it."""
        return {
            "output": output,
            "metric": self.metric,
            "slice": self.slice,
            "rows": self.rows,
            "value": finite_or_none(self.value),
            "baseline": finite_or_none(self.baseline),
            "outcome": self.outcome,
        }


def evaluate(
    limits: Mapping[MetricName, MetricLimits],
    ours: LabelledPredictions,
    theirs: LabelledPredictions | None,
    slicings: Sequence[Slicing],
) -> Iterator[MetricResult]:
    """Each metric on all rows, and then on each slice."""
    relative = sum(each.is_relative for each in limits.values())
    comparisons = relative * sum(len(names) for names, _ in slicings)
    for metric, rule in limits.items():
        after = ours.for_metric(metric)
        before = theirs.for_metric(metric) if theirs else None
        yield _on_all_rows(metric, rule, after, before)
        bootstrap = PairedBootstrap(comparisons, len(after.rows))
        for name, entries in _slices(after, slicings):
            pair = after.take(entries), before.take(entries) if before else None
            yield replace(_on_slice(metric, rule, *pair, bootstrap), slice=name)


def _on_all_rows(
    metric: MetricName, rule: MetricLimits, ours: Predictions, theirs: Predictions | None
) -> MetricResult:
    result = _measured(metric, ours, theirs)
    if math.isnan(result.value):
        return replace(result, outcome="fail" if rule.is_set else "skip")
    breaches = (*rule.broken_by_value(result.value), *rule.broken_by_change(result.change))
    return replace(result, breaches=breaches, outcome="fail" if breaches else "pass")


def _on_slice(
    metric: MetricName,
    rule: MetricLimits,
    ours: Predictions,
    theirs: Predictions | None,
    bootstrap: PairedBootstrap,
) -> MetricResult:
    result = _measured(metric, ours, theirs)
    if math.isnan(result.value):
        return replace(result, outcome="skip")
    if theirs is None or not (breaches := tuple(rule.broken_by_change(result.change))):
        return result
    is_real = bootstrap.confirms(metric, *_where_finite(ours, theirs), breaches[0])
    return replace(result, breaches=breaches, outcome="fail" if is_real else "warn")


def _measured(metric: MetricName, ours: Predictions, theirs: Predictions | None) -> MetricResult:
    needs_numbers = metric in SCORE_METRICS | REGRESSION_METRICS
    value = math.nan if needs_numbers and not ours.finite.all() else compute(metric, ours)
    baseline = change = math.nan
    if theirs is not None:
        shared, before = _where_finite(ours, theirs)
        baseline = compute(metric, before)
        change = (value if shared is ours else compute(metric, shared)) - baseline
    rows = int(np.count_nonzero(np.diff(ours.rows))) + 1
    positive = None
    if isinstance(ours, Classifications) and metric in POSITIVE_CLASS_METRICS:
        positive = ours.positive_class
    return MetricResult(metric, None, rows, value, baseline, change, positive)


def _where_finite(ours: Predictions, theirs: Predictions) -> tuple[Predictions, Predictions]:
    """A baseline's NaN must neither fail the version that fixes it, nor excuse its other rows."""
    if theirs.finite.all():
        return ours, theirs
    return ours.take(theirs.finite), theirs.take(theirs.finite)


def _slices(predictions: Predictions, slicings: Sequence[Slicing]) -> Iterator[tuple[str, Array]]:
    """Each slice's name and entries, in the order of the names."""
    for names, of_row in slicings:
        codes = of_row[predictions.rows].astype(np.int16)  # which numpy sorts in linear time
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        yield from sorted(zip(names, groups, strict=True), key=lambda group: group[0])
