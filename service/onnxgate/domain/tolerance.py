"""The rules for one output: how far it may be from its golden value, and how good it must be."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from onnxgate.domain.base import AliasName, Document, Label, Name
from onnxgate.domain.evaluation import (
    LOWER_IS_BETTER,
    Amount,
    Detections,
    MetricLimits,
    MetricName,
    Share,
    highest,
    lowest,
)

DEFAULT_RTOL = 1e-3
DEFAULT_ATOL = 1e-5

ClassName = bool | int | Name


class Tolerance(Document):
    """Every rule that is written applies. With none, rtol 1e-3 and atol 1e-5 do."""

    rtol: Amount | None = None
    """Each value is within atol + rtol * |expected|."""
    atol: Amount | None = None
    min_cosine: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The least cosine similarity of any one sample to its golden value."""
    min_top1_agreement: Share | None = None
    """The share of rows whose best class is the golden one."""
    min_topk_agreement: Share | None = None
    """The mean overlap of each row's `top_k` classes with the golden ones."""
    top_k: Annotated[int, Field(ge=1, le=10_000)] = 5
    evaluate: dict[MetricName, MetricLimits] = {}
    """Limits on metrics that the gate computes from the labels in the goldens."""
    slices: list[Name] = []
    """Inputs or other columns of the goldens. Each metric is also computed for each value."""
    classes: list[ClassName] = []
    """The class of each column of scores, if the model does not name them."""
    positive_class: ClassName | None = None
    """The class that a binary metric is about. Left out: the one that sorts last."""
    detections: Detections | None = None
    min_accuracy: Share | None = None
    """Short for `evaluate: {accuracy: {min: ...}}`."""
    max_accuracy_drop: Share | None = None
    """Short for `evaluate: {accuracy: {max_drop: ...}}`."""
    max_mean_error: Amount | None = None
    """Short for `evaluate: {mae: {max: ...}}`."""
    max_mean_error_increase: Amount | None = None
    """Short for `evaluate: {mae: {max_increase: ...}}`."""
    against: AliasName | None = None
    """The baseline's alias. Left out: `production`, else the alias that is to be moved."""
    min_metrics: dict[Label, float] = {}
    """Minimum values of metrics that the pipeline attached to the version."""
    nondeterministic: bool = False
    """Compare only dtype, rank and finiteness."""

    @model_validator(mode="after")
    def _rules_fit_together(self) -> Self:
        if self.nondeterministic and (self._has_bounds or self._has_aggregate_rule):
            raise ValueError("`nondeterministic` compares no values, so it takes no other rule")
        if self.slices and not self.metric_limits:
            raise ValueError("`slices` needs a metric to compute, so add `evaluate`")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("`classes` names a class twice")
        if (rule := self.detections) and rule.min_score is not None and not rule.scores:
            raise ValueError("`min_score` needs `scores`, the output that holds them")
        return self

    @model_validator(mode="after")
    def _changes_are_limited_where_they_harm(self) -> Self:
        for metric, limits in self.metric_limits.items():
            key = "max_increase" if metric in LOWER_IS_BETTER else "max_drop"
            if limits.is_relative and getattr(limits, key) is None:
                raise ValueError(f"this lets `{metric}` get worse by any amount. Use `{key}`")
        return self

    @property
    def bounds(self) -> tuple[float, float] | None:
        """(rtol, atol), where values are compared one by one."""
        if not self._has_bounds and (self.nondeterministic or self._has_aggregate_rule):
            return None
        return (
            DEFAULT_RTOL if self.rtol is None else self.rtol,
            DEFAULT_ATOL if self.atol is None else self.atol,
        )

    @property
    def metric_limits(self) -> dict[MetricName, MetricLimits]:
        """`evaluate`, together with its shorthands."""
        limits = dict(self.evaluate)
        shorthands: dict[MetricName, dict[str, float | None]] = {
            "accuracy": {"min": self.min_accuracy, "max_drop": self.max_accuracy_drop},
            "mae": {"max": self.max_mean_error, "max_increase": self.max_mean_error_increase},
        }
        for name, keys in shorthands.items():
            if _any_set(*keys.values()):
                limits[name] = MetricLimits(**keys).and_also(limits.get(name, MetricLimits()))
        return limits

    @property
    def judges_labels(self) -> bool:
        return any(limits.is_set for limits in self.metric_limits.values())

    @property
    def needs_baseline(self) -> bool:
        return any(limits.is_relative for limits in self.metric_limits.values())

    @property
    def judges_quality(self) -> bool:
        """Whether labels, boxes or metrics judge the output, so it may differ from the old one."""
        return self.judges_labels or bool(self.min_metrics or self.detections)

    @property
    def judges_agreement(self) -> bool:
        return _any_set(self.min_top1_agreement, self.min_topk_agreement)

    @property
    def allows_other_sizes(self) -> bool:
        """Whether a dynamic dimension may have another size: no rule pairs values by place."""
        return self.bounds is None and not self._has_similarity

    @property
    def holds_values(self) -> bool:
        """Whether a new version must give about the same values, on any input."""
        return not self.allows_other_sizes

    @property
    def allows_any_order(self) -> bool:
        """Whether the rows are a set, as a detector's boxes, scores and classes are."""
        return self.detections is not None and self.allows_other_sizes

    def and_also(self, other: "Tolerance") -> "Tolerance":
        """One entry that is as strict as both, for callers that can take only one."""
        if self.nondeterministic or other.nondeterministic:
            return other if self.nondeterministic else self
        bounds = [each.bounds for each in (self, other) if each.bounds]
        return Tolerance(
            rtol=lowest(*(rtol for rtol, _ in bounds)),
            atol=lowest(*(atol for _, atol in bounds)),
            min_cosine=highest(self.min_cosine, other.min_cosine),
            min_top1_agreement=highest(self.min_top1_agreement, other.min_top1_agreement),
            min_topk_agreement=highest(self.min_topk_agreement, other.min_topk_agreement),
            top_k=other.top_k if self.min_topk_agreement is None else self.top_k,
            evaluate=other.metric_limits
            | {
                name: limits.and_also(other.metric_limits.get(name, limits))
                for name, limits in self.metric_limits.items()
            },
            classes=self.classes or other.classes,
            positive_class=(other if self.positive_class is None else self).positive_class,
            detections=self.detections or other.detections,
            min_metrics=other.min_metrics
            | {
                name: max(floor, other.min_metrics.get(name, floor))
                for name, floor in self.min_metrics.items()
            },
        )

    @property
    def _has_bounds(self) -> bool:
        return _any_set(self.rtol, self.atol)

    @property
    def _has_similarity(self) -> bool:
        return self.judges_agreement or self.min_cosine is not None

    @property
    def _has_aggregate_rule(self) -> bool:
        return self.judges_quality or self._has_similarity


def _any_set(*values: float | None) -> bool:
    return any(value is not None for value in values)
