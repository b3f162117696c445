"""Probe a candidate against one control: first the control runs all probes, then the candidate."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from onnxgate.domain.lineage import Pairing
from onnxgate.domain.probes import Coverage, Finding
from onnxgate.domain.signature import Port
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.goldens.dimensions import narrowed, shapes_conflict
from onnxgate_workers.engine.goldens.generation import generate_cases
from onnxgate_workers.engine.goldens.input_hints import input_hints, new_limits, position_tables
from onnxgate_workers.engine.goldens.pack import GoldenCase, one_by_one
from onnxgate_workers.engine.graph.precision import precision_of
from onnxgate_workers.engine.graph.walk import all_nodes
from onnxgate_workers.engine.probes import findings
from onnxgate_workers.engine.probes.candidate_runs import CandidateRuns
from onnxgate_workers.engine.probes.conditions import conditions_of
from onnxgate_workers.engine.probes.confirmation import Confirmation
from onnxgate_workers.engine.probes.control_runs import ControlRuns
from onnxgate_workers.engine.probes.judging import Judge
from onnxgate_workers.engine.probes.output_rules import OutputRule
from onnxgate_workers.engine.probes.plan import SAMPLE_COUNT, Plan, choose_cases, samples_from
from onnxgate_workers.engine.probes.probe import Probe, Trial
from onnxgate_workers.engine.probes.session import OutOfBudget, Session
from onnxgate_workers.engine.probes.sizes import LengthLimits
from onnxgate_workers.engine.probes.tables import shared_hints, tables_of
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.values import Values

_SIZES_FROM_VALUES = frozenset(
    {"Compress", "Loop", "NonMaxSuppression", "NonZero", "StringSplit", "Tokenizer", "Unique"}
)
_MAX_CONTROL_CASES = 200


class NotComparable(Exception):
    """No input can be given to both versions. The text says why."""


@dataclass(frozen=True)
class Control:
    runs: ControlRuns
    number: int | None
    names: Pairing
    """The control's names → the candidate's."""
    goldens: Callable[[], Iterable[GoldenCase]]
    """In the control's names."""
    tolerance_of: Callable[[str], Tolerance]
    """By the candidate's name of an output."""
    same_values: bool
    related: bool


@dataclass
class Result:
    coverage: Coverage
    findings: list[Finding] = field(default_factory=list)
    inputs: dict[str, GoldenCase] = field(default_factory=dict)
    """Each finding's input, by its id."""
    dynamic_axes: set[tuple[str, int]] = field(default_factory=set)
    """The axes of the candidate's inputs that are dynamic in the control too."""


class Comparison:
    def __init__(self, control: Control, candidate: Session, seconds: float) -> None:
        self._control = control
        self._candidate = CandidateRuns(candidate, control.names, seconds / 2)
        self._models = control.runs.session.version.model, candidate.version.model
        self._precision = precision_of(*self._models)
        self._is_random = control.runs.session.is_random or candidate.is_random
        self._complete = True

    def result(self) -> Result:
        self._candidate.session.release()
        plan, trials = self._run_control()
        self._control.runs.session.release()
        trials = list(self._candidate.all_answered(trials))
        if not trials:
            raise NotComparable("the probes ran out of time or memory")
        judge = self._judge(trials)
        result = Result(
            Coverage(
                control=self._control.number,
                probes=sum(trial.probe.reach != "sample" for trial in trials),
                values_compared=judge.holds_values,
                precision=self._precision,
                sizes=findings.sizes_covered(plan.samples, trials),
                rows=findings.rows_covered(plan.tables, trials),
                branches=findings.branches_covered(trials),
                complete=self._complete and self._candidate.complete,
            ),
            dynamic_axes={
                (self._control.names.inputs.get(axis.input, ""), axis.position)
                for axis in plan.samples.axes
            },
        )
        control = self._control.runs.session
        for suspicion in Confirmation(judge, control, self._candidate).worst_of_each_kind():
            found = findings.finding_of(suspicion, result.coverage, control.label)
            result.findings.append(found)
            if found.id:
                result.inputs[found.id] = GoldenCase(
                    f"probe_{found.id}", suspicion.trial.probe.feed
                )
        return result

    @cached_property
    def _ports(self) -> list[Port]:
        """The control's inputs, narrowed to what the candidate declares."""
        names, (before, after) = self._control.names, (m.signature for m in self._models)
        ours = {port.name: port for port in after.inputs + after.optional_inputs}
        if not names.outputs:
            raise NotComparable("they share no output")
        fed = {names.inputs.get(port.name) for port in before.inputs}
        if new := [port.name for port in after.inputs if port.name not in fed]:
            raise NotComparable(f"it has no input `{new[0]}`")
        pairs = [(port, ours.get(names.inputs.get(port.name, ""))) for port in before.inputs]
        for old, other in pairs:
            if other and shapes_conflict(old, other):
                raise NotComparable(f"its `{old.name}` is {old}, and this version's is {other}")
        return [narrowed(old, other) for old, other in pairs]

    def _run_control(self) -> tuple[Plan, list[Trial]]:
        runs = self._control.runs
        try:
            plan = self._plan()
            trials = [runs.trial(_as_sample(case)) for case in plan.samples.cases]
        except OutOfBudget:
            raise NotComparable("it ended its process") from None
        seen = {trial.probe.digest for trial in trials if trial}
        runs.start_clock()
        try:
            for alternatives in plan.probes(runs.outputs):
                for probe in alternatives:
                    if probe.digest in seen and not probe.batch:
                        break
                    if trial := runs.trial(probe):
                        trials.append(trial)
                        seen.add(probe.digest)
                        break
        except OutOfBudget:
            self._complete = False
        return plan, [trial for trial in trials if trial]

    def _plan(self) -> Plan:
        control, (before, after) = self._control, self._models
        to_control = control.names.inverse().inputs
        hints = input_hints(before)
        new_hints = {
            to_control[n]: hint for n, hint in input_hints(after).items() if n in to_control
        }
        samples = samples_from(
            self._cases(), self._ports, shared_hints(hints, new_hints), control.runs.outputs
        )
        tolerances = map(control.tolerance_of, control.names.outputs.values())
        same_rows = control.same_values and any(each.holds_values for each in tolerances)
        hints = {name: hint for name, hint in hints.items() if name in samples.tensors}
        limits = new_limits(before, after)
        return Plan(
            samples,
            conditions_of(before),
            list(tables_of(hints, new_hints, self._models if same_rows else None, limits)),
            LengthLimits(position_tables(before), position_tables(after), limits),
            self._is_random,
        )

    def _cases(self) -> list[GoldenCase]:
        """Golden cases that the control runs, or else generated ones."""
        runs = self._control.runs
        chosen = choose_cases(self._control.goldens(), self._ports)
        if cases := [case for case in chosen if runs.outputs(_as_sample(case))]:
            return cases

        def run(feed: Values) -> Values:
            if outputs := runs.outputs(Probe("", feed)):
                return outputs
            return runs.session.run(feed)  # for its error, or its NaN

        try:
            return generate_cases(self._ports, run, SAMPLE_COUNT, self._models[0])
        except Unrunnable:
            raise NotComparable(
                "it runs no golden case or generated input that fits both"
            ) from None

    def _judge(self, trials: list[Trial]) -> Judge:
        control = self._control
        operators = {node.op_type for model in self._models for node in all_nodes(model.proto)}
        rules = {
            old: OutputRule(
                old,
                (tolerance := control.tolerance_of(new)),
                [trial for trial in trials if trial.error is None],
                self._precision,
                control.same_values,
                same_sizes=control.related or (control.same_values and tolerance.holds_values),
                sizes_follow_data=self._is_random or bool(operators & _SIZES_FROM_VALUES),
            )
            for old, new in control.names.outputs.items()
        }
        compares_sizes = control.same_values or not control.related
        judge = Judge(trials, rules, self._precision, self._is_random, compares_sizes)
        if control.related or not self._is_another_model(judge):
            return judge
        rules = {name: replace(r, same_values=False, same_sizes=False) for name, r in rules.items()}
        return replace(judge, rules=rules)

    def _is_another_model(self, judge: Judge) -> bool:
        """A retrained model can come with its own goldens, and agree on the samples by chance."""
        if any(rule.differs_on_samples for rule in judge.rules.values()):
            return True
        if self._is_random or not judge.holds_values or not any(judge.suspicions()):
            return False
        deadline = time.monotonic() + self._candidate.seconds
        with suppress(Unrunnable, OutOfBudget, MemoryError):
            for case in islice(one_by_one(self._control.goldens()), _MAX_CONTROL_CASES):
                if time.monotonic() > deadline:
                    break
                outputs = self._control.runs.session.run(case.inputs, self._candidate.seconds)
                held = (n for n, r in judge.rules.items() if r.holds_values and n in case.outputs)
                if any(judge.rules[n].is_broken_by(outputs[n], case.outputs[n]) for n in held):
                    return True
        return False


def _as_sample(case: GoldenCase) -> Probe:
    return Probe(f"case `{case.name}`", case.inputs, "sample")
