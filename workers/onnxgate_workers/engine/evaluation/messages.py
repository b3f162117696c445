"""Sentences about the metrics of one output."""

import math
from collections.abc import Iterator, Sequence

from onnxgate.domain.errors import counted, quoted
from onnxgate.domain.evaluation import Breach, MetricName, format_metric
from onnxgate_workers.engine.comparison.judging import format_near
from onnxgate_workers.engine.evaluation.thresholds import MetricResult

METRIC_WORDS: dict[MetricName, str] = {
    "accuracy": "an accuracy",
    "balanced_accuracy": "a balanced accuracy",
    "precision": "a precision",
    "recall": "a recall",
    "f1": "an F1",
    "auc": "an AUC",
    "average_precision": "an average precision",
    "log_loss": "a log loss",
    "mae": "a mean error",
    "rmse": "an RMSE",
    "r2": "an R²",
}
_LIMIT_WORDS = {
    "min": ", below the floor of",
    "max": ", above the ceiling of",
    "max_drop": "; the policy allows a drop of",
    "max_increase": "; the policy allows a rise of",
}
_MAX_SLICES = 2


def faults(output: str, results: Sequence[MetricResult]) -> Iterator[str]:
    """Those on all rows first, and then the worst slices."""
    failed = [result for result in results if result.outcome == "fail"]
    for result in (result for result in failed if result.slice is None):
        yield (
            _fault(output, result, result.breaches[0])
            if result.breaches
            else _undefined(output, result)
        )
    worst_of_slice: dict[str, MetricResult] = {}
    for result in _worst_first(failed):
        if result.slice is not None:
            worst_of_slice.setdefault(result.slice, result)
    # Where all rows fail, their slices add little.
    shown = 0 if any(result.slice is None for result in failed) else _MAX_SLICES
    for result in list(worst_of_slice.values())[:shown]:
        yield _fault(output, result, result.breaches[0])
    if others := list(worst_of_slice)[shown:]:
        yield f"It also fails on {quoted(others, most=3)}."


def summary(output: str, results: Sequence[MetricResult]) -> str:
    figures = [
        f"{METRIC_WORDS[result.metric]} of {format_metric(result.value)}{_of_class(result)}"
        f"{_beside_baseline(result)}"
        for result in results
        if result.slice is None and not math.isnan(result.value)
    ]
    return f"`{output}` has {'; '.join(figures)}." if figures else ""


def notes(results: Sequence[MetricResult]) -> Iterator[str]:
    noisy = _worst_first([result for result in results if result.outcome == "warn"])
    if noisy and not any(result.outcome == "fail" for result in results):
        names = dict.fromkeys(str(result.slice) for result in noisy)
        yield f"The change on {quoted(names, most=3)} is beyond its limit, but may be noise."
    if undefined := [result for result in results if result.outcome == "skip"]:
        metrics = dict.fromkeys(result.metric for result in undefined)
        places = dict.fromkeys(result.slice for result in undefined if result.slice)
        where = quoted(places, most=3) if places else "these labels"
        yield f"The metric {quoted(metrics)} is undefined on {where}."


def _fault(output: str, result: MetricResult, breach: Breach) -> str:
    figure = format_near(result.value, breach.limit)
    where = f" on `{result.slice}` ({counted(result.rows, 'row')})" if result.slice else ""
    baseline = _beside_baseline(result) if breach.key in ("max_drop", "max_increase") else ""
    return (
        f"Output `{output}` has {METRIC_WORDS[result.metric]} of {figure}{_of_class(result)}"
        f"{where}{baseline}{_LIMIT_WORDS[breach.key]} {format_metric(breach.limit, 6)}."
    )


def _undefined(output: str, result: MetricResult) -> str:
    return (
        f"The metric `{result.metric}` of output `{output}` is undefined on the "
        f"{counted(result.rows, 'labelled row')}. It needs finite outputs, and labels that vary."
    )


def _of_class(result: MetricResult) -> str:
    """Nobody doubts that 1 is the positive class, but `stay` sorts after `churn`."""
    return "" if result.positive_class in (None, 1) else f" for `{result.positive_class!s:.80}`"


def _beside_baseline(result: MetricResult) -> str:
    if math.isnan(result.baseline):
        return ""
    return f", against the published {format_metric(result.baseline)}"


def _worst_first(results: Sequence[MetricResult]) -> list[MetricResult]:
    return sorted(results, key=lambda result: -abs(result.change))
