"""An output's error as a share of what its tolerance allows, so that all rules share one scale."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from onnxgate.domain.evaluation import ROUNDING, Detections
from onnxgate.web.common.filters import figure

#: The scale spans this many powers of ten on each side of the limit, which is at its middle.
_DECADES = 3
#: A figure's key, the rule that sets its minimum, and its title. The best value of each is 1.
_FLOORS = (
    ("min_cosine", "min_cosine", "Cosine similarity"),
    ("top1_agreement", "min_top1_agreement", "Top-1 agreement"),
    ("topk_agreement", "min_topk_agreement", "Top-k agreement"),
    ("accuracy", "min_accuracy", "Accuracy"),
)


@dataclass(frozen=True)
class Gauge:
    title: str
    reading: str
    limit: str
    share: float
    """The error divided by the allowed error."""

    @property
    def within(self) -> bool:
        return self.share <= 1

    @property
    def position(self) -> float:
        """In percent of a logarithmic scale."""
        decades = math.log10(self.share) if self.share > 0 else -math.inf
        return round(50 + 50 * max(-1, min(decades / _DECADES, 1)), 2)


def gauges(figures: Mapping[str, Any]) -> list[Gauge]:
    """From one entry of a check's `details.outputs`."""
    found = list(_aggregate_gauges(figures))
    # Reports of release 0.1.0 lack `mismatch`, and do not say where the gate fell back on values.
    is_unexplained = figures.get("passed") is False and not found and "mismatch" not in figures
    fell_back = figures.get("outside") and is_unexplained
    if figures.get("elementwise") or fell_back:
        found.insert(0, _elementwise(figures))
    return found


def _elementwise(figures: Mapping[str, Any]) -> Gauge:
    share = math.inf if figures["worst_ratio"] is None else figures["worst_ratio"]
    reading = "identical" if share == 0 else f"{figure(share)} times the tolerance"
    return Gauge(
        "Worst value",
        "not equal" if share == math.inf else reading,
        f"rtol {figures['rtol']:g}, atol {figures['atol']:g}",
        share,
    )


def _aggregate_gauges(figures: Mapping[str, Any]) -> Iterator[Gauge]:
    rules = figures.get("tolerance", {})
    for key, rule, title in _FLOORS:
        value, floor = figures.get(key), rules.get(rule)
        if value is not None and floor is not None:
            yield Gauge(title, figure(value, 7), f"at least {floor}", _share(1 - value, 1 - floor))
    if boxes := figures.get("detections"):
        floor = rules["detections"].get("min_match", Detections().min_match)
        for key, title in (
            ("recall", "Expected boxes found"),
            ("precision", "Found boxes expected"),
        ):
            share = _share(1 - boxes[key], 1 - floor)
            yield Gauge(title, figure(boxes[key], 4), f"at least {floor}", share)
    ceilings = (
        ("Accuracy drop", "max_accuracy_drop", _excess(figures, "baseline_accuracy", "accuracy")),
        ("Mean error", "max_mean_error", figures.get("mean_error")),
        (
            "Rise in mean error",
            "max_mean_error_increase",
            _excess(figures, "mean_error", "baseline_mean_error"),
        ),
    )
    for title, rule, value in ceilings:
        if value is not None and (ceiling := rules.get(rule)) is not None:
            yield Gauge(title, figure(value, 4), f"at most {ceiling}", _share(value, ceiling))


def _excess(figures: Mapping[str, Any], key: str, other_key: str) -> float | None:
    value, other = figures.get(key), figures.get(other_key)
    return None if value is None or other is None else max(value - other, 0.0)


def _share(error: float, allowed: float) -> float:
    return 0 if error <= ROUNDING else error / (allowed + ROUNDING)
