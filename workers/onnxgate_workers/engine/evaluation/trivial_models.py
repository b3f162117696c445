"""Find a model that ignores its input and still meets an output's limits."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from onnxgate.domain.evaluation import (
    POSITIVE_CLASS_METRICS,
    MetricLimits,
    MetricName,
    format_metric,
)
from onnxgate_workers.engine.evaluation.labelled_output import LabelledPredictions
from onnxgate_workers.engine.evaluation.messages import METRIC_WORDS
from onnxgate_workers.engine.evaluation.metrics import compute
from onnxgate_workers.engine.evaluation.predictions import Classifications, Residuals


def weak_limits(
    output: str, limits: Mapping[MetricName, MetricLimits], golden: LabelledPredictions
) -> Iterator[str]:
    """Yield a warning for each constant answer that meets every limit.

    The expected outputs in `golden` stand in for the baseline.
    """
    limits = {metric: rule for metric, rule in limits.items() if rule.is_set}
    baseline = {metric: compute(metric, golden.for_metric(metric)) for metric in limits}
    for answer, constant in _constants(golden):
        values = {metric: compute(metric, constant.for_metric(metric)) for metric in limits}
        if all(_meets(limits[metric], value, baseline[metric]) for metric, value in values.items()):
            figures = " and ".join(
                f"{METRIC_WORDS[metric]} of {format_metric(v)}" for metric, v in values.items()
            )
            yield (
                f"Output `{output}` would reach {figures} by always answering {answer}, and so "
                f"pass. {_better_rule(golden, limits)}"
            )


def _meets(rule: MetricLimits, value: float, baseline: float) -> bool:
    breaches = [*rule.broken_by_value(value), *rule.broken_by_change(value - baseline)]
    return not math.isnan(value) and not breaches


def _constants(golden: LabelledPredictions) -> Iterator[tuple[str, LabelledPredictions]]:
    residuals = golden.residuals and _answering_the_mean(golden.residuals)
    if (data := golden.classifications) is None:
        yield "the mean of the labels", LabelledPredictions(None, residuals)
        return
    most_common = int(np.bincount(data.labels).argmax())
    for answer in dict.fromkeys([most_common, data.positive]):
        if answer is not None:
            constant = LabelledPredictions(_answering(data, answer), residuals)
            yield f"`{data.classes[answer]}`", constant


def _answering(data: Classifications, answer: int) -> Classifications:
    """Its scores are the share of each class, which no other constant beats."""
    shares = np.bincount(data.labels, minlength=len(data.classes)) / len(data.labels)
    return replace(
        data,
        finite=np.ones_like(data.finite),
        answers=np.full_like(data.answers, answer),
        scores=np.broadcast_to(shares, (len(data.labels), len(shares))),
        losses=-np.log(shares[data.labels]),
    )


def _answering_the_mean(data: Residuals) -> Residuals:
    mean = (data.labels * data.counts).sum(axis=0) / data.counts.sum(axis=0)
    squared = data.spread + data.counts * np.square(data.labels - mean)
    # Exact for a row of one value. For more it is an upper bound, so no warning is false.
    return replace(data, squared=squared, absolute=np.sqrt(squared * data.counts))


def _better_rule(golden: LabelledPredictions, metrics: Iterable[MetricName]) -> str:
    if (data := golden.classifications) is None:
        return "Set a `min` above 0 on `r2` under `evaluate`, which no constant reaches."
    counts = np.bincount(data.labels)
    if (classes := np.count_nonzero(counts)) < 2:
        return "Add cases of other classes."
    is_about_most_common = classes == 2 and data.positive == counts.argmax()
    if is_about_most_common and POSITIVE_CLASS_METRICS.intersection(metrics):
        return (
            "The more common class counts as the positive one. Name the other as "
            "`positive_class`, or set a `min` above 0.5 on `balanced_accuracy`."
        )
    return (
        f"Under `evaluate`, set a `min` that no constant reaches: above {1 / classes:.2g} on "
        "`balanced_accuracy`, or above 0.5 on the `auc` of scores."
    )
