"""A metric on each slice, beside the baseline's, on one scale."""

from dataclasses import dataclass

from onnxgate.domain.metric_results import MetricEntry, SlicedMetric
from onnxgate.web.common.pictures.scales import Scale

_MAX_SLICES = 12


@dataclass(frozen=True)
class SliceRow:
    entry: MetricEntry
    x: float | None
    baseline_x: float | None
    """Both are percentages, from the left."""


@dataclass(frozen=True)
class SliceChart:
    rows: list[SliceRow]
    """All rows together, and then the worst slices."""
    others: list[MetricEntry]
    """The slices that are not drawn."""
    scale: Scale


def slice_chart(metric: SlicedMetric) -> SliceChart:
    drawn = [metric.whole, *metric.slices[:_MAX_SLICES]]
    scale = Scale.around(v for each in drawn for v in (each.value, each.baseline) if v is not None)

    def place(value: float | None) -> float | None:
        return None if value is None else scale.percent(value)

    rows = [SliceRow(each, place(each.value), place(each.baseline)) for each in drawn]
    return SliceChart(rows, metric.slices[_MAX_SLICES:], scale)
