"""Judged metrics, size, latency and golden error over versions."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnxgate.domain.errors import byte_size
from onnxgate.domain.metric_results import sliced_metrics
from onnxgate.domain.reports import CheckResult, blocking
from onnxgate.domain.versions import VersionView
from onnxgate.web.common.filters import figure
from onnxgate.web.common.pictures.scales import Scale


@dataclass(frozen=True)
class Point:
    version: int
    x: float
    y: float
    """Both are percentages, from the top left."""
    label: str
    failed: bool


@dataclass(frozen=True)
class Plot:
    title: str
    points: list[Point]
    top: str
    bottom: str
    """The labels at the ends of the vertical axis."""
    if_empty: str = ""
    subject: str = ""
    """The output that a metric is of, where the title alone would not tell."""


def trends(
    versions: Sequence[VersionView], checks: Mapping[int, Sequence[CheckResult]]
) -> list[Plot]:
    """`versions` are oldest first. One that lacks a figure leaves a gap."""
    x = _places(versions)

    def plot(
        title: str,
        values: Mapping[int, float],
        label: Callable[[float], str],
        scale: Callable[[Sequence[float]], list[float]] = _linear,
        if_empty: str = "",
    ) -> Plot:
        points = _points(values, scale(list(values.values())), label, x, checks)
        return Plot(title, points, label(max(values.values(), default=0)), "0", if_empty)

    def measured(name: str, key: str) -> dict[int, float]:
        return {
            number: check.details[key]
            for number in x
            for check in checks.get(number, ())
            if check.name == name and check.details.get(key) is not None
        }

    errors = {
        number: error
        for number, error in measured("regression", "max_abs_error").items()
        if not _is_judged_by_metrics_alone(checks[number])
    }
    plots = [
        plot("Size", {version.version: version.size for version in versions}, byte_size),
        plot(
            "Latency",
            measured("latency", "median_ms"),
            lambda value: f"{value:,.0f} ms" if value >= 100 else f"{figure(value)} ms",
            if_empty="Add `checks.latency` to the policy to measure it.",
        ),
        plot("Golden error, log scale", errors, lambda value: figure(float(value)), _logarithmic),
    ]
    return [each for each in plots if each.points or each.if_empty]


def _is_judged_by_metrics_alone(checks: Sequence[CheckResult]) -> bool:
    """Its distance from the goldens then means nothing: it may be one between two class ids."""
    details = [check.details for check in checks if check.name == "regression"]
    outputs = [output for each in details for output in each.get("outputs", {}).values()]
    return all(each.get("evaluation") for each in details) and not any(
        "worst_cases" in output for output in outputs
    )


def metric_trends(
    versions: Sequence[VersionView], checks: Mapping[int, Sequence[CheckResult]]
) -> list[Plot]:
    """A plot for each metric that the gate computed on all labelled rows."""
    x = _places(versions)
    series: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for number in x:
        for key, value in _judged_metrics(checks.get(number, ())).items():
            series[key][number] = value
    plots = []
    for (metric, subject), values in series.items():
        scale = Scale.around(values.values())
        heights = [scale.percent(value) / 100 for value in values.values()]
        points = _points(values, heights, lambda value: figure(value, 4), x, checks)
        ends = figure(scale.high, 6), figure(scale.low, 6)
        plots.append(Plot(metric, points, *ends, subject=subject))
    return plots


def _judged_metrics(checks: Sequence[CheckResult]) -> dict[tuple[str, str], float]:
    """A metric of only one output is known without that output, so a rename keeps its line."""
    values = {
        (whole.metric, ": ".join(filter(None, (check.graph, whole.output)))): whole.value
        for check in checks
        if check.name == "regression"
        for whole, _ in sliced_metrics(check.details.get("evaluation", ()))
    }
    uses = Counter(metric for metric, _ in values)
    return {
        (metric, output if uses[metric] > 1 else ""): value
        for (metric, output), value in values.items()
        if value is not None
    }


def _places(versions: Sequence[VersionView]) -> dict[int, float]:
    step = 100 / max(len(versions) - 1, 1)
    return {version.version: round(place * step, 2) for place, version in enumerate(versions)}


def _points(
    values: Mapping[int, float],
    heights: Sequence[float],
    label: Callable[[float], str],
    x: Mapping[int, float],
    checks: Mapping[int, Sequence[CheckResult]],
) -> list[Point]:
    return [
        Point(
            version=number,
            x=x[number],
            y=round(100 - 100 * height, 2),
            label=label(value),
            failed=bool(blocking(checks.get(number, ()))),
        )
        for (number, value), height in zip(values.items(), heights, strict=True)
    ]


def _linear(values: Sequence[float]) -> list[float]:
    top = max(values, default=0) or 1
    return [value / top for value in values]


def _logarithmic(values: Sequence[float]) -> list[float]:
    """Zero lies two decades under the smallest other value."""
    floor = min((math.log10(value) for value in values if value > 0), default=0) - 2
    return _linear([math.log10(value) - floor if value > 0 else 0 for value in values])
