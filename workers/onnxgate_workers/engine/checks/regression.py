"""Hold any version against the golden set's expected outputs. This check never skips."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from onnxgate.domain.errors import counted, quoted
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import ANY_OUTPUT, DEFAULT_BASELINE
from onnxgate_workers.engine.checks.context import Finding, Gate, judged
from onnxgate_workers.engine.comparison.judging import (
    distance_faults,
    metric_faults,
    quality_faults,
)
from onnxgate_workers.engine.comparison.quality import Quality
from onnxgate_workers.engine.comparison.tally import Tally, finite_or_none
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.lazy_model import RunResult
from onnxgate_workers.engine.values import Value

_CURE = "If the change is intended, record new goldens from this version."
_MOST_TOLD = 4
#: For each figure that a pass tells: its words, and the rules that make it worth telling.
_FIGURES = {
    "accuracy": ("an accuracy", ("min_accuracy", "max_accuracy_drop")),
    "mean_error": ("a mean error", ("max_mean_error", "max_mean_error_increase")),
    "min_cosine": ("a cosine similarity", ("min_cosine",)),
    "top1_agreement": ("a top-1 agreement", ("min_top1_agreement",)),
    "topk_agreement": ("a top-k agreement", ("min_topk_agreement",)),
}


def regression(gate: Gate, cure: str = _CURE) -> Finding:
    if cause := gate.why_no_goldens():
        return Finding("fail", cause)
    if gate.trial.load_error:
        return Finding("fail", "The goldens were not run, because the model does not load.")
    if gate.trial.run_error:
        return Finding("fail", gate.trial.run_error)

    measured = _Measurements(gate)
    figures: dict[str, Any] = {}
    faults: list[str] = []
    notes = list(_provenance(gate))
    for output, tally in measured.tallies.items():
        found = list(measured.faults(output, notes))
        figures[output] = tally.figures() | measured.quality_figures(output)
        figures[output]["passed"] = not found
        faults += found
    unused = _unused_tolerances(gate)
    if floors := [name for name in unused if gate.policy.tolerances[name].judges_quality]:
        faults.append(f"The policy holds {quoted(floors)} to a floor, and there is no such output.")
    if not measured.tallies:
        faults.append("The model has no outputs, so nothing shows that it works.")
    faults = list(dict.fromkeys(faults))
    if any(any(distance_faults(name, tally)) for name, tally in measured.tallies.items()):
        faults = [*faults[:8], cure]

    cases = max((tally.cases for tally in measured.tallies.values()), default=0)
    largest = max((tally.max_abs_error for tally in measured.tallies.values()), default=0)
    passed = f"Every output passes in {counted(cases, 'case')}; the largest error is {largest:.3g}."
    passed = " ".join([passed, *islice(_achievements(figures), _MOST_TOLD)])
    finding = judged(faults, passed, outputs=figures, max_abs_error=finite_or_none(largest))
    if unused and not floors:
        notes.append(f"The policy's tolerance for {quoted(unused)} matches no output.")
    outcome = "warn" if unused and finding.outcome == "pass" else finding.outcome
    return Finding(outcome, " ".join([finding.message, *dict.fromkeys(notes)]), finding.details)


class _Measurements:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        keys = gate.request.candidate.identities.outputs
        ports = {port.name: port for port in gate.model.signature.outputs}
        self.tallies = {output: Tally(gate.tolerance(output), ports[output]) for output in keys}
        self._qualities = {output: Quality(gate.tolerance(output)) for output in keys}
        self._published: dict[str, Quality] = {}
        self._baseline_runs: dict[str, RunResult] = {}
        for case, result in zip(gate.golden_cases(), gate.trial.results(), strict=True):
            # By lineage key, because an output that was listed twice now has two names.
            expected = {keys[name]: value for name, value in case.outputs.items()}
            for output, value in result.outputs.items():
                if keys[output] in expected:
                    self.tallies[output].add(case.name, value, expected[keys[output]])
                self._qualities[output].add(case.name, value, _labels(case, output))

    def faults(self, output: str, notes: list[str]) -> Iterator[str]:
        tally = self.tallies[output]
        if not tally.cases:
            yield (
                f"The goldens have no expected values for output `{output}`. Re-record them from "
                "this version, or upload new ones with `replace`."
            )
            return
        yield from distance_faults(output, tally)
        yield from metric_faults(tally.tolerance.min_metrics, self._gate.request.candidate.metrics)
        if tally.tolerance.needs_baseline:
            yield from self._measure_baseline(output, notes)
        yield from quality_faults(output, self._qualities[output], self._published.get(output))

    def quality_figures(self, output: str) -> dict[str, float | None]:
        sides = {"": self._qualities[output], "baseline_": self._published.get(output)}
        return {
            prefix + name: finite_or_none(share.value)
            for prefix, quality in sides.items()
            if quality
            for name, share in (("accuracy", quality.accuracy), ("mean_error", quality.mean_error))
            if share.value is not None
        }

    def _measure_baseline(self, output: str, notes: list[str]) -> Iterator[str]:
        """Run the published version on the same cases. Yields a fault if that cannot be done."""
        gate, tolerance = self._gate, self.tallies[output].tolerance
        against = tolerance.against or DEFAULT_BASELINE
        if (baseline := gate.request.baselines.get(against)) is None:
            where = f" at `{against}`" if against else ""
            notes.append(f"Nothing is published{where} yet, so the relative rules were skipped.")
            return
        if against not in self._baseline_runs:
            stage = f"Running version {baseline.number}"
            trial = gate.loadable(baseline).trial(gate.golden_cases(baseline), stage)
            self._baseline_runs[against] = trial
        trial = self._baseline_runs[against]
        ours, theirs = gate.request.candidate.golden_names, baseline.golden_names
        twin = None
        if isinstance(ours, Pairing) and isinstance(theirs, Pairing):
            twin = ours.inverse().then(theirs).outputs.get(output)
        cause = gate.why_no_goldens(baseline) or trial.error
        if cause or twin is None:
            yield (
                f"Output `{output}` cannot be compared with the published version "
                f"{baseline.number}. {cause or 'That version has no such output.'} To publish "
                "across this change, take the relative rule out of the policy."
            )
            return
        quality = self._published[output] = Quality(tolerance)
        for case, result in zip(gate.golden_cases(baseline), trial.results(), strict=True):
            quality.add(case.name, result.outputs[twin], _labels(case, twin))


def _achievements(figures: dict[str, Any]) -> Iterator[str]:
    for output, found in figures.items():
        for key, (words, rules) in _FIGURES.items():
            if found.get(key) is not None and any(rule in found["tolerance"] for rule in rules):
                before = found.get(f"baseline_{key}")
                against = "" if before is None else f", against the published {before:.6g}"
                yield f"`{output}` has {words} of {found[key]:.6g}{against}."


def _labels(case: GoldenCase, output: str) -> Value:
    return case.labels.get(output, case.labels.get(ANY_OUTPUT))


def _provenance(gate: Gate) -> Iterable[str]:
    assert gate.request.goldens is not None
    summary = gate.request.goldens.summary
    if gate.request.candidate.number in summary.recorded_from:
        yield "Expected outputs were recorded from this version itself."
    if summary.generated_cases:
        yield f"The inputs of {counted(summary.generated_cases, 'case')} were generated, not real."


def _unused_tolerances(gate: Gate) -> list[str]:
    outputs = gate.request.candidate.identities.outputs
    known = {ANY_OUTPUT, *(name for output in outputs for name in gate.names_of(output))}
    return [name for name in gate.policy.tolerances if name not in known]
