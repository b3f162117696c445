"""How far an output may be from its golden value."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from onnxgate.domain.base import AliasName, Document, Label

DEFAULT_RTOL = 1e-3
DEFAULT_ATOL = 1e-5

Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]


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
    min_accuracy: Share | None = None
    """The share of predictions that equal the labels stored with the goldens."""
    max_accuracy_drop: Share | None = None
    """How far accuracy may fall below the published version's."""
    max_mean_error: Amount | None = None
    """The mean absolute error against the labels."""
    max_mean_error_increase: Amount | None = None
    """How far the mean error may rise above the published version's."""
    against: AliasName | None = None
    """The alias that counts as published. Left out: `production`, else the one last moved."""
    min_metrics: dict[Label, float] = {}
    """Minimum values of metrics that the pipeline attached to the version."""
    nondeterministic: bool = False
    """Compare only dtype, rank and finiteness."""

    @model_validator(mode="after")
    def _random_outputs_take_no_rule(self) -> Self:
        if self.nondeterministic and (self._has_bounds or self._has_aggregate_rule):
            raise ValueError("`nondeterministic` compares no values, so it takes no other rule")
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
    def needs_accuracy(self) -> bool:
        return _any_set(self.min_accuracy, self.max_accuracy_drop)

    @property
    def needs_mean_error(self) -> bool:
        return _any_set(self.max_mean_error, self.max_mean_error_increase)

    @property
    def needs_baseline(self) -> bool:
        return _any_set(self.max_accuracy_drop, self.max_mean_error_increase)

    @property
    def judges_quality(self) -> bool:
        """Whether the output is judged by labels or metrics, and so may differ from the old one."""
        return self.needs_accuracy or self.needs_mean_error or bool(self.min_metrics)

    @property
    def _has_bounds(self) -> bool:
        return _any_set(self.rtol, self.atol)

    @property
    def _has_aggregate_rule(self) -> bool:
        similarities = (self.min_cosine, self.min_top1_agreement, self.min_topk_agreement)
        return self.judges_quality or _any_set(*similarities)


def _any_set(*values: float | None) -> bool:
    return any(value is not None for value in values)
