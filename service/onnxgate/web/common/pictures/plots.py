"""Size, latency and golden error over versions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnxgate.domain.errors import byte_size
from onnxgate.domain.reports import CheckResult, blocking
from onnxgate.domain.versions import VersionView
from onnxgate.web.common.filters import figure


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
    """The label of the largest value. The bottom stands for zero."""
    if_empty: str


def trends(
    versions: Sequence[VersionView], checks: Mapping[int, Sequence[CheckResult]]
) -> list[Plot]:
    """`versions` are oldest first. One that lacks a figure leaves a gap."""
    step = 100 / max(len(versions) - 1, 1)
    x = {version.version: place * step for place, version in enumerate(versions)}

    def plot(
        title: str,
        values: Mapping[int, float],
        label: Callable[[float], str],
        scale: Callable[[Sequence[float]], list[float]] = _linear,
        if_empty: str = "",
    ) -> Plot:
        heights = scale(list(values.values()))
        points = [
            Point(
                version=number,
                x=round(x[number], 2),
                y=round(100 - 100 * height, 2),
                label=label(value),
                failed=bool(blocking(checks.get(number, ()))),
            )
            for (number, value), height in zip(values.items(), heights, strict=True)
        ]
        return Plot(title, points, label(max(values.values(), default=0)), if_empty)

    def measured(name: str, key: str) -> dict[int, float]:
        return {
            number: check.details[key]
            for number in x
            for check in checks.get(number, ())
            if check.name == name and check.details.get(key) is not None
        }

    return [
        plot("Size", {version.version: version.size for version in versions}, byte_size),
        plot(
            "Latency",
            measured("latency", "median_ms"),
            lambda value: f"{value:,.0f} ms" if value >= 100 else f"{figure(value)} ms",
            if_empty="Add `checks.latency` to the policy to measure it.",
        ),
        plot(
            "Golden error, log scale",
            measured("regression", "max_abs_error"),
            lambda value: figure(float(value)),
            _logarithmic,
            if_empty="No version has run the goldens yet.",
        ),
    ]


def _linear(values: Sequence[float]) -> list[float]:
    top = max(values, default=0) or 1
    return [value / top for value in values]


def _logarithmic(values: Sequence[float]) -> list[float]:
    """Zero lies two decades under the smallest other value."""
    floor = min((math.log10(value) for value in values if value > 0), default=0) - 2
    return _linear([math.log10(value) - floor if value > 0 else 0 for value in values])
