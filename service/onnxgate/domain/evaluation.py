"""The metrics that the gate computes from labels, their limits, and what a report says of them."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, model_validator

from onnxgate.domain.base import Document, Name

MetricName = Literal[
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "f1",
    "auc",
    "average_precision",
    "log_loss",
    "mae",
    "rmse",
    "r2",
]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]

#: These need a score for each class, and not only the class that won.
SCORE_METRICS = frozenset({"auc", "average_precision", "log_loss"})
REGRESSION_METRICS = frozenset({"mae", "rmse", "r2"})
#: With two classes, these say how well the positive one is found.
POSITIVE_CLASS_METRICS = frozenset({"precision", "recall", "f1", "average_precision"})
LOWER_IS_BETTER = frozenset({"log_loss", "mae", "rmse"})
ROUNDING = 1e-12  # 0.95 - 0.93 must not count as more than 0.02


class Breach(NamedTuple):
    key: Literal["min", "max", "max_drop", "max_increase"]
    limit: float


class MetricLimits(Document):
    """With no limit, the metric is only reported."""

    min: float | None = None
    """The lowest value on all labelled rows."""
    max: float | None = None
    """The highest value on all labelled rows."""
    max_drop: Amount | None = None
    """How far it may fall below the baseline's, on all rows and on each slice."""
    max_increase: Amount | None = None
    """How far it may rise above the baseline's, on all rows and on each slice."""

    @model_validator(mode="before")
    @classmethod
    def _is_no_bare_number(cls, given: Any) -> Any:
        if isinstance(given, int | float):
            raise ValueError(f"name the limit, as in `{{min: {given}}}` or `{{max: {given}}}`")
        return given

    @property
    def is_relative(self) -> bool:
        return self.max_drop is not None or self.max_increase is not None

    @property
    def is_set(self) -> bool:
        return self.is_relative or self.min is not None or self.max is not None

    def broken_by_value(self, value: float) -> Iterator[Breach]:
        if self.min is not None and not value >= self.min - ROUNDING:
            yield Breach("min", self.min)
        if self.max is not None and not value <= self.max + ROUNDING:
            yield Breach("max", self.max)

    def broken_by_change(self, change: float) -> Iterator[Breach]:
        if self.max_drop is not None and -change > self.max_drop + ROUNDING:
            yield Breach("max_drop", self.max_drop)
        if self.max_increase is not None and change > self.max_increase + ROUNDING:
            yield Breach("max_increase", self.max_increase)

    def and_also(self, other: "MetricLimits") -> "MetricLimits":
        """The limits that hold exactly when both do."""
        return MetricLimits(
            min=highest(self.min, other.min),
            max=lowest(self.max, other.max),
            max_drop=lowest(self.max_drop, other.max_drop),
            max_increase=lowest(self.max_increase, other.max_increase),
        )


class Detections(Document):
    """The output holds boxes as corner coordinates, in any order and number."""

    scores: Name | None = None
    """The output with each box's score."""
    classes: Name | None = None
    """The output with each box's class. Only boxes of one class are paired."""
    count: Name | None = None
    """The output that says how many boxes of each image are not padding."""
    min_score: float | None = None
    """Boxes with a lower score are left out, on both sides."""
    min_iou: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The least intersection over union of a pair."""
    min_match: Share = 0.9
    """The least share of expected boxes that are found, and of found boxes that are expected."""

    @property
    def outputs(self) -> dict[str, str]:
        """The other outputs that this rule judges, by their key."""
        named = {"scores": self.scores, "classes": self.classes, "count": self.count}
        return {key: name for key, name in named.items() if name}


def format_metric(value: float, digits: int = 4) -> str:
    """Significant digits, but an error of 36540 is not cut to 3.654e+04."""
    whole = len(f"{abs(value):.0f}")
    return f"{value:.{max(digits, whole) if whole <= 12 else digits}g}"


def lowest(*limits: float | None) -> float | None:
    return min((limit for limit in limits if limit is not None), default=None)


def highest(*limits: float | None) -> float | None:
    return max((limit for limit in limits if limit is not None), default=None)
