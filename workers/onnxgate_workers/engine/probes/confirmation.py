"""Choose which suspicions to report, and run them again to rule out chance and rounding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from onnxgate.domain.probes import FindingKind, Precision
from onnxgate_workers.engine.probes.candidate_runs import CandidateRuns
from onnxgate_workers.engine.probes.judging import Judge, Suspicion
from onnxgate_workers.engine.probes.output_rules import relative_gap
from onnxgate_workers.engine.probes.session import OutOfBudget, Session
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.values import Value, Values

#: A finding must be larger than what this relative change of the inputs does to the control.
_ROUNDING: dict[Precision, float] = {"float32": 1e-6, "float16": 1e-3, "quantized": 1e-4}
_MAX_CONFIRMATIONS = 4


@dataclass(frozen=True)
class Confirmation:
    judge: Judge
    control: Session
    candidate: CandidateRuns

    def worst_of_each_kind(self) -> Iterator[Suspicion]:
        suspicions = list(self.judge.suspicions())
        for kind in get_args(FindingKind):
            of_kind = [each for each in suspicions if each.fault.kind == kind]
            of_kind.sort(key=lambda each: (not each.fault.blocks, -each.fault.size))
            confirmed = (s for s in of_kind[:_MAX_CONFIRMATIONS] if self._is_confirmed(s))
            if worst := next(confirmed, None):
                yield worst
                if worst.fault.blocks and self.judge.is_random:
                    return  # the random numbers are out of step from here on

    def _is_confirmed(self, suspicion: Suspicion) -> bool:
        """Whether a fresh run shows it too, and rounding the inputs does not do as much."""
        fault, trial, output = suspicion
        if not output or not fault.blocks or fault.kind not in ("values", "shape"):
            return True
        rule, control = self.judge.rules[output], self.control
        try:
            self.candidate.session.release()
            expected = control.run(trial.probe.feed)
            if self.judge.is_random:
                control.release()
            nudged = control.run(_nudged(trial.probe.feed, _ROUNDING[self.judge.precision]))
            trial = replace(trial, expected=expected)
            if self.judge.is_random:
                control.release()
                trial = self.candidate.answered(trial)
        except (Unrunnable, OutOfBudget, MemoryError):
            return False
        error = (
            0 if trial.error else relative_gap(trial.actual[output], expected[output], rule.scale)
        )
        rounding = relative_gap(nudged[output], expected[output], rule.scale)
        return rounding < error / 10 and rule.fault(trial) is not None


def _nudged(feed: Values, share: float) -> Values:
    random = np.random.default_rng(0)

    def nudged(value: Value) -> Value:
        if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
            return value
        factors = np.where(
            value == value.round(), 1, 1 + random.choice([-share, share], value.shape)
        )
        return np.asarray(value * factors, value.dtype)

    return {name: nudged(value) for name, value in feed.items()}
