"""Probe a candidate against one control: first the control runs all probes, then the candidate."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

import numpy as np

from onnxgate.domain.lineage import Pairing
from onnxgate.domain.probes import Coverage, Finding, FindingKind, Precision
from onnxgate.domain.signature import Port
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.goldens.dimensions import narrowed, shapes_conflict
from onnxgate_workers.engine.goldens.generation import generate_cases
from onnxgate_workers.engine.goldens.input_hints import input_hints, position_tables
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph.interface import numpy_dtype
from onnxgate_workers.engine.graph.precision import precision_of
from onnxgate_workers.engine.graph.walk import all_nodes
from onnxgate_workers.engine.probes import findings
from onnxgate_workers.engine.probes.conditions import conditions_of
from onnxgate_workers.engine.probes.control_runs import ControlRuns
from onnxgate_workers.engine.probes.judging import Judge, Suspicion
from onnxgate_workers.engine.probes.output_rules import OutputRule, relative_gap
from onnxgate_workers.engine.probes.plan import SAMPLE_COUNT, Plan, choose_cases, samples_from
from onnxgate_workers.engine.probes.probe import Probe, Trial
from onnxgate_workers.engine.probes.session import OutOfBudget, Session
from onnxgate_workers.engine.probes.sizes import LengthLimits
from onnxgate_workers.engine.probes.tables import shared_hints, tables_of
from onnxgate_workers.engine.runtime import TimedOut, Unrunnable
from onnxgate_workers.engine.values import Value, Values, is_inexact

_SIZES_FROM_VALUES = frozenset(
    {"Compress", "Loop", "NonMaxSuppression", "NonZero", "StringSplit", "Tokenizer", "Unique"}
)
#: A finding must be larger than what this relative change of the inputs does to the control.
_ROUNDING: dict[Precision, float] = {"float32": 1e-6, "float16": 1e-3, "quantized": 1e-4}
_MAX_CONFIRMATIONS = 4
#: A run hangs if it has not ended after this many seconds, and this many times the control's.
_HANG_SECONDS, _HANG_RATIO = 10, 100


class NotComparable(Exception):
    """No input can be given to both versions. The text says why."""


@dataclass(frozen=True)
class Control:
    runs: ControlRuns
    number: int | None
    names: Pairing
    """The control's names → the candidate's."""
    goldens: Iterable[GoldenCase]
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
        self._candidate = candidate
        self._seconds = seconds
        self._models = control.runs.session.version.model, candidate.version.model
        self._precision = precision_of(*self._models)
        self._is_random = control.runs.session.is_random or candidate.is_random
        self._complete = True

    def result(self) -> Result:
        self._candidate.release()
        plan, trials = self._run_control()
        self._control.runs.session.release()
        trials = list(self._run_candidate(trials))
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
                complete=self._complete,
            ),
            dynamic_axes={
                (self._control.names.inputs.get(axis.input, ""), axis.position)
                for axis in plan.samples.axes
            },
        )
        for suspicion in self._worst_of_each_kind(judge):
            label = self._control.runs.session.label
            result.findings.append(found := findings.finding_of(suspicion, result.coverage, label))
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
        return Plan(
            samples,
            conditions_of(before),
            list(tables_of(hints, new_hints, self._models if same_rows else None)),
            LengthLimits(position_tables(before), position_tables(after)),
            self._is_random,
        )

    def _cases(self) -> list[GoldenCase]:
        """Golden cases that the control runs, or else generated ones."""
        runs = self._control.runs
        chosen = choose_cases(self._control.goldens, self._ports)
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

    def _run_candidate(self, trials: list[Trial]) -> Iterator[Trial]:
        deadline = None
        try:
            for trial in trials:
                if trial.probe.reach != "sample":
                    deadline = deadline or time.monotonic() + self._seconds / 2
                    if time.monotonic() > deadline:
                        raise OutOfBudget
                if trial.restart:
                    self._candidate.release()
                with suppress(MemoryError):
                    yield self._answered(trial)
        except OutOfBudget:
            self._complete = False

    def _answered(self, trial: Trial) -> Trial:
        """The trial with the candidate's outputs, in the control's names and float types."""
        names, signature = self._control.names, self._models[1].signature
        dtypes = {port.name: numpy_dtype(port.dtype) for port in signature.inputs}
        feed = {
            names.inputs[name]: _cast(value, dtypes.get(names.inputs[name]))
            for name, value in trial.probe.feed.items()
            if name in names.inputs
        }
        limit = None if trial.probe.reach == "sample" else max(self._seconds / 2, _HANG_SECONDS)
        try:
            outputs = self._candidate.run(feed, limit)
        except TimedOut as error:
            if limit and limit < _HANG_RATIO * trial.seconds:
                raise OutOfBudget from None
            return replace(trial, error=error.detail)
        except Unrunnable as error:
            return replace(trial, error=error.detail)
        actual = {
            old: _as_float_of(outputs[new], trial.expected[old])
            for old, new in names.outputs.items()
        }
        return replace(trial, actual=actual)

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
        return Judge(trials, rules, self._precision, self._is_random, compares_sizes)

    def _worst_of_each_kind(self, judge: Judge) -> Iterator[Suspicion]:
        suspicions = list(judge.suspicions())
        for kind in get_args(FindingKind):
            of_kind = [each for each in suspicions if each.fault.kind == kind]
            of_kind.sort(key=lambda each: (not each.fault.blocks, -each.fault.size))
            confirmed = (
                s for s in of_kind[:_MAX_CONFIRMATIONS] if self._is_confirmed(s, judge.rules)
            )
            if worst := next(confirmed, None):
                yield worst
                if worst.fault.blocks and self._is_random:
                    return  # the random numbers are out of step from here on

    def _is_confirmed(self, suspicion: Suspicion, rules: Mapping[str, OutputRule]) -> bool:
        """Whether a fresh run shows it too, and rounding the inputs does not do as much."""
        fault, trial, output = suspicion
        if not output or not fault.blocks or fault.kind not in ("values", "shape"):
            return True
        rule, control = rules[output], self._control.runs.session
        try:
            self._candidate.release()
            expected = control.run(trial.probe.feed)
            if self._is_random:
                control.release()
            nudged = control.run(_nudged(trial.probe.feed, _ROUNDING[self._precision]))
            trial = replace(trial, expected=expected)
            if self._is_random:
                control.release()
                trial = self._answered(trial)
        except (Unrunnable, OutOfBudget, MemoryError):
            return False
        error = (
            0 if trial.error else relative_gap(trial.actual[output], expected[output], rule.scale)
        )
        rounding = relative_gap(nudged[output], expected[output], rule.scale)
        return rounding < error / 10 and rule.fault(trial) is not None


def _as_sample(case: GoldenCase) -> Probe:
    return Probe(f"case `{case.name}`", case.inputs, "sample")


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


def _cast(value: Value, dtype: np.dtype | None) -> Value:
    is_number = (
        isinstance(value, np.ndarray) and value.dtype != object and dtype not in (None, object)
    )
    with np.errstate(all="ignore"):
        return np.asarray(value, dtype) if is_number else value


def _as_float_of(value: Value, other: Value) -> Value:
    if not (isinstance(value, np.ndarray) and isinstance(other, np.ndarray)):
        return value
    return (
        _cast(value, other.dtype) if is_inexact(value.dtype) and is_inexact(other.dtype) else value
    )
