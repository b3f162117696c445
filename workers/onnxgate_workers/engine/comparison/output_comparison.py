"""One output's distance from its expected values, added up over cases."""

import math
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from onnxgate.domain.signature import Port
from onnxgate.domain.tolerance import DEFAULT_ATOL, DEFAULT_RTOL, Tolerance
from onnxgate_workers.engine.comparison import classes, measures
from onnxgate_workers.engine.comparison.measures import Errors, number_text
from onnxgate_workers.engine.goldens.columns import row_of
from onnxgate_workers.engine.values import Array, Value, is_inexact, leaves, non_finite_kinds

Similarity = Literal["cosine", "top1", "topk"]
#: A report lists this many rows of one output at most, which are some megabytes.
MAX_WRONG_ROWS = 100_000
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
    """One case's figures, and those of its worst value."""

    case: str
    values: int
    outside: int
    max_abs_error: float = math.inf
    ratio: float = math.inf
    error: float = math.inf
    place: str = ""
    actual: str = ""
    expected: str = ""

    def figures(self) -> dict[str, Any]:
        return {
            "case": self.case,
            "values": self.values,
            "outside": self.outside,
            "max_abs_error": finite_or_none(self.max_abs_error),
            "ratio": finite_or_none(self.ratio),
            "at": self.place,
            "actual": self.actual,
            "expected": self.expected,
            "error": finite_or_none(self.error),
        }


class _TensorPair(NamedTuple):
    path: str
    ours: Array
    theirs: Array
    errors: Errors


@dataclass
class OutputComparison:
    """Every figure is measured whatever the tolerance, so that a report can justify another."""

    tolerance: Tolerance
    port: Port | None = None
    """The output's declaration, which says what is dynamic, and tells a batch from scores."""
    verdict_only: bool = False
    """Whether to leave out the similarities if no rule needs them."""
    cases: int = 0
    cases_outside: int = 0
    values: int = 0
    outside: int = 0
    max_abs_error: float = 0
    min_cosine: float | None = None
    min_cosine_case: str | None = None
    top1: RunningMean = field(default_factory=RunningMean)
    topk: RunningMean = field(default_factory=RunningMean)
    worst: list[CaseDistance] = field(default_factory=list)
    disagreements: list[dict[str, str | None]] = field(default_factory=list)
    """Under a rule on agreement, the rows whose best classes are not the expected ones."""
    mismatch: str | None = None
    """The first difference that no tolerance allows, with its case."""
    changed_form: bool = False
    """Whether a type or a shape differs."""
    exact_type: bool = False
    """Whether the values must be equal, as they are integers, booleans or text."""
    unmeasurable: set[Similarity] = field(default_factory=set)
    """The measures that do not apply to some of the values."""

    def add(
        self,
        case: str,
        actual: Value,
        expected: Value,
        rows: Array | None = None,
        labels: Array | None = None,
    ) -> None:
        """Add a case, or a block with the names of its `rows`. `labels` are only for display."""
        self.cases += 1 if rows is None else len(rows)
        if fault := self._form_fault(actual, expected):
            self._add_mismatch(case, actual, expected, rows, fault)
        elif not (self._is_unpaired or measures.mismatch(actual, expected)):
            self._add_distances(case, actual, expected, rows)
            if self.floors or not self.verdict_only:
                self._add_similarities(case, actual, expected, rows, labels)

    @property
    def bounds(self) -> tuple[float, float]:
        """The (rtol, atol) that `outside` counts by."""
        return self.tolerance.bounds or (DEFAULT_RTOL, DEFAULT_ATOL)

    @property
    def floors(self) -> dict[Similarity, float]:
        rules: dict[Similarity, float | None] = {
            "cosine": self.tolerance.min_cosine,
            "top1": self.tolerance.min_top1_agreement,
            "topk": self.tolerance.min_topk_agreement,
        }
        return {measure: floor for measure, floor in rules.items() if floor is not None}

    @property
    def judges_each_value(self) -> bool:
        """A rule that cannot measure the values must not pass them, so then the bounds apply."""
        tolerance = self.tolerance
        is_covered = tolerance.judges_quality or self.floors.keys() - self.unmeasurable
        return tolerance.bounds is not None or not (is_covered or tolerance.nondeterministic)

    def similarity(self, measure: Similarity) -> float | None:
        return {"cosine": self.min_cosine, "top1": self.top1.value, "topk": self.topk.value}[
            measure
        ]

    def figures(self) -> dict[str, Any]:
        figures = {
            "tolerance": self.tolerance.model_dump(exclude_defaults=True),
            "cases": self.cases,
        }
        if not self.worst:
            return figures
        rtol, atol = self.bounds
        figures |= {
            "rtol": rtol,
            "atol": atol,
            "elementwise": self.judges_each_value or bool(self.mismatch),
            "mismatch": self.mismatch,
            "values": self.values,
            "outside": self.outside,
            "max_abs_error": finite_or_none(self.max_abs_error),
            "worst_ratio": finite_or_none(self.worst[0].ratio),
            "min_cosine": self.min_cosine,
            "top1_agreement": self.top1.value,
            "topk_agreement": self.topk.value,
        }
        # The largest errors are not the rows that broke a rule on labels or on agreement.
        if figures["elementwise"] or "cosine" in self.floors:
            figures["worst_cases"] = [case.figures() for case in self.worst]
        return figures | ({"wrong_rows": self.disagreements} if self.disagreements else {})

    @property
    def _is_unpaired(self) -> bool:
        return self.tolerance.nondeterministic or self.tolerance.allows_any_order

    def _form_fault(self, actual: Value, expected: Value) -> str | None:
        fault = measures.mismatch(actual, expected)
        is_declared = self.port and (self.port.shape is not None or isinstance(actual, list))
        if self._is_unpaired or (fault and is_declared and self.tolerance.allows_other_sizes):
            return self._unpaired_fault(actual, expected)
        return fault

    def _unpaired_fault(self, actual: Value, expected: Value) -> str | None:
        """Where values are not paired by their place, only their form and finiteness count."""
        if fault := measures.mismatch(actual, expected, sizes=False):
            return fault
        shape = self.port.shape if self.port and not self.tolerance.nondeterministic else None
        if shape and isinstance(actual, np.ndarray) and isinstance(expected, np.ndarray):
            sizes = zip(shape, actual.shape, expected.shape, strict=False)
            if any(isinstance(declared, int) and a != e for declared, a, e in sizes):
                return measures.mismatch(actual, expected)
        kinds = set(non_finite_kinds(actual)) - set(non_finite_kinds(expected))
        return f"it holds {' and '.join(sorted(kinds))}" if kinds else None

    def _add_mismatch(
        self, case: str, actual: Value, expected: Value, rows: Array | None, fault: str
    ) -> None:
        """No value of the case can be compared, so all count as outside."""
        values = max(sum(tensor.size for _, tensor in leaves(expected)), 1)
        count = 1 if rows is None else len(rows)
        if rows is not None:
            faults = (
                (name, self._form_fault(row_of(actual, row), row_of(expected, row)))
                for row, name in enumerate(rows)
            )
            case, fault = next(((name, f) for name, f in faults if f), (rows[0], fault))
        self.mismatch = self.mismatch or f"in case `{case}`: {fault}"
        self.changed_form = True
        self.values += values
        self.outside += values
        self.cases_outside += count
        self._add_worst(CaseDistance(case, values // count, values // count, actual=fault))

    def _add_distances(self, case: str, actual: Value, expected: Value, rows: Array | None) -> None:
        if not (pairs := self._pairs(actual, expected)):
            return
        self.values += sum(pair.ours.size for pair in pairs)
        self.outside += sum(int(pair.errors.outside.sum()) for pair in pairs)
        if rows is None:
            self.cases_outside += any(pair.errors.outside.any() for pair in pairs)
            self._add_case(case, pairs)
            return
        sizes, outside, ratios = (
            np.max([each.reshape(len(rows), -1).max(axis=1) for each in figure], axis=0)
            for figure in zip(*(pair.errors for pair in pairs), strict=True)
        )
        self.cases_outside += int(outside.sum())
        self.max_abs_error = max(self.max_abs_error, float(sizes.max()))
        for row in np.lexsort((-sizes, -ratios))[:_MAX_WORST_CASES]:
            self._add_case(rows[row], self._pairs(row_of(actual, row), row_of(expected, row)))

    def _pairs(self, actual: Value, expected: Value) -> list[_TensorPair]:
        tolerance, pairs = self.tolerance, []
        # Integers must be equal, unless another rule lets them differ. Then written bounds apply.
        may_differ = tolerance.bounds and (tolerance.judges_quality or tolerance.judges_agreement)
        for (path, ours), (_, theirs) in zip(leaves(actual), leaves(expected), strict=True):
            if ours.size:
                is_exact = not is_inexact(ours.dtype) and (ours.dtype == object or not may_differ)
                self.exact_type |= is_exact
                errors = measures.errors(ours, theirs, None if is_exact else self.bounds)
                pairs.append(_TensorPair(path, ours, theirs, errors))
        return pairs

    def _add_case(self, case: str, pairs: list[_TensorPair]) -> None:
        path, ours, theirs, errors = max(
            pairs, key=lambda pair: (pair.errors.ratios.max(), pair.errors.sizes.max())
        )
        index = errors.worst()
        found = CaseDistance(
            case,
            values=sum(pair.ours.size for pair in pairs),
            outside=sum(int(pair.errors.outside.sum()) for pair in pairs),
            max_abs_error=max(float(pair.errors.sizes.max()) for pair in pairs),
            ratio=float(errors.ratios.max()),
            error=float(errors.sizes[*index]),
            place=path + (str(index) if index or not path else ""),
            actual=number_text(ours[*index]),
            expected=number_text(theirs[*index]),
        )
        self._add_worst(found)
        if math.isinf(found.error) and not self.mismatch:
            misplaced = measures.misplaced_non_finite(ours, theirs)
            if misplaced is not None:
                self.mismatch = (
                    f"in case `{case}`: {int(misplaced.sum())} of {misplaced.size} values are NaN "
                    f"or inf on one side only; the first is {found.actual} against "
                    f"{found.expected} at {found.place}"
                )

    def _add_worst(self, found: CaseDistance) -> None:
        self.max_abs_error = max(self.max_abs_error, found.max_abs_error)
        self.worst.append(found)
        self.worst.sort(key=lambda each: (each.ratio, each.max_abs_error), reverse=True)
        del self.worst[_MAX_WORST_CASES:]

    def _add_similarities(
        self, case: str, actual: Value, expected: Value, rows: Array | None, labels: Array | None
    ) -> None:
        both = zip(leaves(actual), leaves(expected), strict=True)
        tensors, names = [(ours, theirs) for (_, ours), (_, theirs) in both if ours.size], None
        if (scores := classes.as_scores(actual)) and (golden := classes.as_scores(expected)):
            tensors, names = [(scores.matrix, golden.matrix)], np.array(scores.classes, object)
        for ours, theirs in tensors:
            if ours.ndim > 1 and classes.holds_scores(ours) and np.array_equal(ours, theirs):
                ours = theirs = ours[..., : self.tolerance.top_k + 1]  # the rest would add nothing
            if rows is not None and ours.ndim == 1:
                ours, theirs = ours[:, None], theirs[:, None]
            self._add_cosines(case, ours, theirs, rows)
            if self._is_batch(theirs):
                ours, theirs = ours[:, None], theirs[:, None]
            is_one_row = ours.ndim == 0 or (ours.ndim == 1 and classes.holds_scores(ours))
            for measure, k in self._agreements():
                if (top := classes.top_classes(ours, theirs, k)) is None:
                    self.unmeasurable.add(measure)
                    continue
                overlaps = top.overlaps
                mean = self.top1 if measure == "top1" else self.topk
                mean.add(round(overlaps.sum() * k), overlaps.size * k)  # whole numbers add exactly
                if measure == next((m for m in self.floors if m != "cosine"), None):
                    row_names = classes.row_names(case, rows, 1 if is_one_row else len(ours))
                    found = top.disagreements(row_names, names, labels)
                    self.disagreements += islice(found, MAX_WRONG_ROWS - len(self.disagreements))

    def _agreements(self) -> list[tuple[Similarity, int]]:
        return [("top1", 1), ("topk", self.tolerance.top_k)]

    def _add_cosines(self, case: str, ours: Array, theirs: Array, rows: Array | None) -> None:
        cosines = measures.cosines(ours, theirs) if is_inexact(ours.dtype) else None
        if cosines is None:
            self.unmeasurable.add("cosine")
        elif self.min_cosine is None or cosines.min() < self.min_cosine:
            self.min_cosine = float(cosines.min())
            self.min_cosine_case = case if rows is None else rows[cosines.argmin()]

    def _is_batch(self, vector: Array) -> bool:
        """A vector of dynamic length holds one probability per sample, unless it is a softmax."""
        return (
            classes.is_dynamic_vector(self.port)
            and vector.ndim == 1
            and is_inexact(vector.dtype)
            and not classes.is_softmax(vector)
        )


def finite_or_none(number: float) -> float | None:
    """JSON has no infinity."""
    return number if math.isfinite(number) else None
