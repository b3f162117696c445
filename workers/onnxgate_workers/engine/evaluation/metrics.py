"""The metrics, as scikit-learn defines them. Importing that library would slow every job.

Each is prepared once, and then takes a weight per prediction, so that a bootstrap sorts nothing
again. NaN means that the metric is undefined on those predictions.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from onnxgate.domain.evaluation import MetricName
from onnxgate_workers.engine.evaluation.predictions import Classifications, Predictions, Residuals
from onnxgate_workers.engine.values import Array

WeightedMetric = Callable[[Array], float]
#: From the weight of each class's right answers, answers and labels: a numerator and a denominator.
_Ratio = Callable[[Array, Array, Array], tuple[Array, Array]]
#: From the weight of positives and of negatives at each distinct score, in rising order.
_CurveArea = Callable[[Array, Array], float]


def compute(metric: MetricName, predictions: Predictions) -> float:
    return METRICS[metric](predictions)(np.ones(len(predictions.rows)))


def _accuracy(data: Classifications) -> WeightedMetric:
    return partial(_weighted_mean, (data.labels == data.answers) & data.finite)


def _log_loss(data: Classifications) -> WeightedMetric:
    assert data.losses is not None
    return partial(_weighted_mean, data.losses)


def _balanced_accuracy(data: Classifications) -> WeightedMetric:
    def metric(weights: Array) -> float:
        right, _, labelled = _class_totals(data, weights)
        return _mean(right[labelled > 0] / labelled[labelled > 0])

    return metric


def _class_ratio(ratio: _Ratio, data: Classifications) -> WeightedMetric:
    def metric(weights: Array) -> float:
        right, answered, labelled = _class_totals(data, weights)
        above, below = ratio(right, answered, labelled)
        values = np.divide(above, below, out=np.zeros(len(below)), where=below > 0)
        if data.positive is None:
            return _mean(values[answered + labelled > 0])
        # A model that misses every positive has a precision of 0, or it would escape the rule.
        is_defined = below[data.positive] + labelled[data.positive] > 0
        return float(values[data.positive]) if is_defined else math.nan

    return metric


def _class_totals(data: Classifications, weights: Array) -> tuple[Array, Array, Array]:
    count = len(data.classes)
    return (
        np.bincount(data.labels, weights * ((data.labels == data.answers) & data.finite), count),
        np.bincount(data.answers, weights, count),
        np.bincount(data.labels, weights, count),
    )


def _one_against_rest(area: _CurveArea, data: Classifications) -> WeightedMetric:
    assert data.scores is not None
    columns = np.unique(data.labels) if data.positive is None else [data.positive]
    curves = [
        (np.unique(data.scores[:, column], return_inverse=True)[1], data.labels == column)
        for column in columns
    ]

    def metric(weights: Array) -> float:
        areas = (
            area(np.bincount(ranks, weights * is_class), np.bincount(ranks, weights * ~is_class))
            for ranks, is_class in curves
        )
        return _mean(value for value in areas if not math.isnan(value))

    return metric


def _roc_area(positives: Array, negatives: Array) -> float:
    beaten = np.cumsum(negatives) - negatives / 2  # a tie counts half
    return _divided(positives @ beaten, positives.sum() * negatives.sum())


def _precision_recall_area(positives: Array, negatives: Array) -> float:
    positives, negatives = positives[::-1], negatives[::-1]
    precisions = np.cumsum(positives) / np.maximum(np.cumsum(positives + negatives), 1)
    return _divided(positives @ precisions, positives.sum())


def _mae(data: Residuals) -> WeightedMetric:
    return lambda weights: _mean(_target_means(data.absolute, data, weights))


def _rmse(data: Residuals) -> WeightedMetric:
    return lambda weights: _mean(np.sqrt(_target_means(data.squared, data, weights)))


def _r2(data: Residuals) -> WeightedMetric:
    shifted = data.labels - data.labels[:1]  # so that equal labels have no variance from rounding

    def metric(weights: Array) -> float:
        center = _target_means(shifted * data.counts, data, weights)
        variance = weights @ (data.spread + data.counts * np.square(shifted - center))
        if not (variance > 0).any():
            return math.nan
        errors = weights @ data.squared
        return _mean(1 - np.divide(errors, variance, out=np.sign(errors), where=variance > 0))

    return metric


def _target_means(sums: Array, data: Residuals, weights: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray((weights @ sums) / (weights @ data.counts))


def _weighted_mean(values: Array, weights: Array) -> float:
    return _divided(weights @ values, weights.sum())


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return _divided(sum(listed), len(listed))


def _divided(above: Any, below: Any) -> float:
    return float(above / below) if below else math.nan


METRICS: dict[MetricName, Callable[[Any], WeightedMetric]] = {
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "precision": partial(_class_ratio, lambda right, answered, _: (right, answered)),
    "recall": partial(_class_ratio, lambda right, _, labelled: (right, labelled)),
    "f1": partial(_class_ratio, lambda right, answered, labelled: (2 * right, answered + labelled)),
    "auc": partial(_one_against_rest, _roc_area),
    "average_precision": partial(_one_against_rest, _precision_recall_area),
    "log_loss": _log_loss,
    "mae": _mae,
    "rmse": _rmse,
    "r2": _r2,
}
