"""The metrics in a report: the entries of the `regression` check's `details.evaluation`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from onnxgate.domain.base import Record
from onnxgate.domain.evaluation import LOWER_IS_BETTER


class MetricEntry(Record):
    output: str
    metric: str
    slice: str | None
    rows: int
    value: float | None
    """None if the metric is undefined on these rows."""
    baseline: float | None
    outcome: str

    @property
    def change(self) -> float | None:
        return None if self.value is None or self.baseline is None else self.value - self.baseline

    @property
    def badness(self) -> tuple[bool, bool, float]:
        """A sort key. With no baseline, the value itself decides."""
        change = (self.value or 0) - (self.baseline or 0)
        loss = change if self.metric in LOWER_IS_BETTER else -change
        return self.outcome == "fail", self.value is not None, loss


class SlicedMetric(NamedTuple):
    whole: MetricEntry
    slices: list[MetricEntry]
    """The worst first."""


def sliced_metrics(entries: Iterable[Mapping[str, Any]]) -> Iterator[SlicedMetric]:
    """A report lists each metric on all rows, and then on each slice."""
    groups: list[list[MetricEntry]] = []
    for entry in map(MetricEntry.model_validate, entries):
        if entry.slice is None:
            groups.append([])
        groups[-1].append(entry)
    for whole, *slices in groups:
        yield SlicedMetric(whole, sorted(slices, key=lambda each: each.badness, reverse=True))
