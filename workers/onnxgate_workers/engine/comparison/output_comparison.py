"""One output's distance from its expected values, added up over cases."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from onnxgate.domain.signature import Port
from onnxgate.domain.tolerance import DEFAULT_ATOL, DEFAULT_RTOL, Tolerance
from onnxgate_workers.engine.comparison import classes, measures
from onnxgate_workers.engine.comparison.measures import Distance, number_text
from onnxgate_workers.engine.values import Array, Value, is_inexact, leaves, non_finite_kinds

Similarity = Literal["cosine", "top1", "topk"]
_MAX_WORST_CASES = 5


@dataclass
class RunningMean:
    total: float = 0
    count: int = 0

    def add(self, total: float, count: int) -> None:
        self.total += total
        self.count += count

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


@dataclass(frozen=True)
class CaseDistance:
    case: str
    values: int
    outside: int
    max_abs_error: float
    place: str
    worst: Distance

    def figures(self) -> dict[str, Any]:
        return {
            "case": self.case,
            "values": self.values,
            "outside": self.outside,
            "max_abs_error": finite_or_none(self.max_abs_error),
            "ratio": finite_or_none(self.worst.ratio),
            "at": self.place,
            "actual": number_text(self.worst.actual),
            "expected": number_text(self.worst.expected),
        }


@dataclass
class OutputComparison:
    """Every figure is measured whatever the tolerance, so that a report can justify another."""

    tolerance: Tolerance
    port: Port | None = None
    """The output's declaration, which distinguishes a batch from a vector of scores."""
    cases: int = 0
    cases_outside: int = 0
    values: int = 0
    outside: int = 0
    max_abs_error: float = 0
    min_cosine: float | None = None
    top1: RunningMean = field(default_factory=RunningMean)
    topk: RunningMean = field(default_factory=RunningMean)
    worst: list[CaseDistance] = field(default_factory=list)
    mismatch: str | None = None
    """The first difference that no tolerance allows, with its case."""
    exact_type: bool = False
    """Whether the values are integers, booleans or text."""
    unmeasurable: set[Similarity] = field(default_factory=set)
    """The measures that do not apply to some of the values."""

    def add(self, case: str, actual: Value, expected: Value) -> None:
        self.cases += 1
        if self.tolerance.nondeterministic:
            kinds = set(non_finite_kinds(actual)) - set(non_finite_kinds(expected))
            fault = measures.mismatch(actual, expected, sizes=False)
            self._note_mismatch(
                case, fault or (f"it holds {' and '.join(sorted(kinds))}" if kinds else None)
            )
        elif fault := measures.mismatch(actual, expected):
            self._note_mismatch(case, fault)
        else:
            both = zip(leaves(actual), leaves(expected), strict=True)
            tensors = [(path, ours, theirs) for (path, ours), (_, theirs) in both if ours.size]
            self._add_distances(case, tensors)
            if (scores := classes.as_scores(actual)) and (golden := classes.as_scores(expected)):
                tensors = [("", scores.matrix, golden.matrix)]
            for _, ours, theirs in tensors:
                self._add_similarities(ours, theirs)

    def figures(self) -> dict[str, Any]:
        figures = {
            "tolerance": self.tolerance.model_dump(exclude_defaults=True),
            "cases": self.cases,
        }
        if not self.worst:
            return figures
        rtol, atol = self.bounds
        return figures | {
            "rtol": rtol,
            "atol": atol,
            "elementwise": self.tolerance.bounds is not None,
            "values": self.values,
            "outside": self.outside,
            "max_abs_error": finite_or_none(self.max_abs_error),
            "worst_ratio": finite_or_none(self.worst[0].worst.ratio),
            "min_cosine": self.min_cosine,
            "top1_agreement": self.top1.value,
            "topk_agreement": self.topk.value,
            "worst_cases": [case.figures() for case in self.worst],
        }

    @property
    def bounds(self) -> tuple[float, float]:
        """The (rtol, atol) that `outside` counts by."""
        return self.tolerance.bounds or (DEFAULT_RTOL, DEFAULT_ATOL)

    def _note_mismatch(self, case: str, fault: str | None) -> None:
        if fault and not self.mismatch:
            self.mismatch = f"in case `{case}`: {fault}"

    def _add_distances(self, case: str, tensors: list[tuple[str, Array, Array]]) -> None:
        distances = {}
        for path, ours, theirs in tensors:
            self._note_mismatch(case, measures.misplaced_non_finite(ours, theirs))
            self.exact_type |= not is_inexact(ours.dtype)
            distances[path] = measures.distance(ours, theirs, *self.bounds)
        if not distances:
            return
        path, worst = max(distances.items(), key=lambda item: item[1].ratio)
        found = CaseDistance(
            case,
            values=sum(each.values for each in distances.values()),
            outside=sum(each.outside for each in distances.values()),
            max_abs_error=max(each.max_abs_error for each in distances.values()),
            place=path + (str(worst.index) if worst.index or not path else ""),
            worst=worst,
        )
        self.values += found.values
        self.outside += found.outside
        self.cases_outside += found.outside > 0
        self.max_abs_error = max(self.max_abs_error, found.max_abs_error)
        self.worst.append(found)
        self.worst.sort(key=lambda each: (each.worst.ratio, each.max_abs_error), reverse=True)
        del self.worst[_MAX_WORST_CASES:]

    def _add_similarities(self, ours: Array, theirs: Array) -> None:
        if is_inexact(ours.dtype) and (cosine := measures.min_cosine(ours, theirs)) is not None:
            self.min_cosine = cosine if self.min_cosine is None else min(self.min_cosine, cosine)
        else:
            self.unmeasurable.add("cosine")
        if self._is_batch(theirs):
            ours, theirs = ours[:, None], theirs[:, None]
        self._add_agreement("top1", self.top1, classes.top_agreement(ours, theirs, 1))
        k = self.tolerance.top_k
        self._add_agreement("topk", self.topk, classes.top_agreement(ours, theirs, k))

    def _add_agreement(
        self, name: Similarity, mean: RunningMean, found: tuple[float, int] | None
    ) -> None:
        if found is None:
            self.unmeasurable.add(name)
        else:
            mean.add(*found)

    def _is_batch(self, vector: Array) -> bool:
        """A vector of dynamic length holds one probability per sample, unless it is a softmax."""
        shape = self.port.shape if self.port else None
        dynamic = shape is not None and len(shape) == 1 and not isinstance(shape[0], int)
        return (
            dynamic
            and vector.ndim == 1
            and is_inexact(vector.dtype)
            and not classes.is_softmax(vector)
        )


def finite_or_none(number: float) -> float | None:
    """JSON has no infinity."""
    return number if math.isfinite(number) else None
