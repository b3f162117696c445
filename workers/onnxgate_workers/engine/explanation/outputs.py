"""Run two versions as the gate does, and find the cases in which their outputs differ most."""

import heapq
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from onnxgate.domain.lineage import Pairing
from onnxgate_workers.engine.explanation.differences import difference
from onnxgate_workers.engine.goldens.pack import GoldenCase, one_by_one
from onnxgate_workers.engine.lazy_model import RunResult


@dataclass
class OutputDifferences:
    errors: dict[str, float] = field(default_factory=dict)
    """The largest error of each of the candidate's outputs."""
    cases: int = 0
    total: float = 0
    """The sum of each case's largest error."""
    worst: list[tuple[float, int, GoldenCase]] = field(default_factory=list)

    @property
    def largest(self) -> float:
        return max(self.errors.values(), default=0.0)

    def worst_cases(self) -> list[GoldenCase]:
        """Those that differ most. If none differs, the first."""
        ranked = sorted(self.worst, reverse=True)
        return [case for error, _, case in ranked if error] or [case for *_, case in ranked[:1]]


def compare_runs(
    cases: Callable[[], Iterable[GoldenCase]],
    control: RunResult,
    candidate: RunResult,
    names: Pairing,
    keep: int,
) -> OutputDifferences:
    """`cases` are in the control's names. One that the candidate cannot run is the worst."""
    found = OutputDifferences()
    results = one_by_one(candidate.results())
    for case, theirs in zip(one_by_one(cases()), one_by_one(control.results()), strict=False):
        found.cases += 1
        if (ours := next(results, None)) is None:
            found.total, found.worst = math.inf, [(math.inf, 0, case)]
            break
        errors = {
            new: difference(ours.outputs[new], theirs.outputs[old]).error
            for old, new in names.outputs.items()
        }
        found.errors = {name: max(errors[name], found.errors.get(name, 0.0)) for name in errors}
        entry = max(errors.values(), default=0.0), -found.cases, case
        found.total += entry[0]
        found.worst = heapq.nlargest(keep, [*found.worst, entry])
    return found
