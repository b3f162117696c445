"""Compare a version with the golden set's expected outputs. This check never skips."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from onnxgate.domain.errors import counted, quoted
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.policy import ANY_OUTPUT, DEFAULT_BASELINE
from onnxgate_workers.engine.checks.context import Assessment, CheckContext, pass_or_fail
from onnxgate_workers.engine.comparison.judging import (
    distance_faults,
    label_faults,
    metric_faults,
)
from onnxgate_workers.engine.comparison.label_metrics import LabelMetrics
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison, finite_or_none
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.lazy_model import RunResult
from onnxgate_workers.engine.values import Value

_FIX_HINT = "If the change is intended, record new goldens from this version."
_MAX_REPORTED = 4
#: For each figure in the message of a pass: its wording, and the rules that make it relevant.
_FIGURES = {
    "accuracy": ("an accuracy", ("min_accuracy", "max_accuracy_drop")),
    "mean_error": ("a mean error", ("max_mean_error", "max_mean_error_increase")),
    "min_cosine": ("a cosine similarity", ("min_cosine",)),
    "top1_agreement": ("a top-1 agreement", ("min_top1_agreement",)),
    "topk_agreement": ("a top-k agreement", ("min_topk_agreement",)),
}


def regression(context: CheckContext, fix_hint: str = _FIX_HINT) -> Assessment:
    if cause := context.goldens_error():
        return Assessment("fail", cause)
    if context.candidate_run.load_error:
        return Assessment("fail", "The goldens were not run, because the model does not load.")
    if context.candidate_run.run_error:
        return Assessment("fail", context.candidate_run.run_error)

    measured = _Measurements(context)
    figures: dict[str, Any] = {}
    faults: list[str] = []
    notes = list(_origin_notes(context))
    for output, comparison in measured.comparisons.items():
        found = list(measured.faults(output, notes))
        figures[output] = comparison.figures() | measured.label_figures(output)
        figures[output]["passed"] = not found
        faults += found
    unused = _unused_tolerances(context)
    if floors := [name for name in unused if context.policy.tolerances[name].judges_quality]:
        faults.append(f"The policy sets a floor on {quoted(floors)}, and there is no such output.")
    if not measured.comparisons:
        faults.append("The model has no outputs, so nothing shows that it works.")
    faults = list(dict.fromkeys(faults))
    if any(any(distance_faults(name, each)) for name, each in measured.comparisons.items()):
        faults = [*faults[:8], fix_hint]

    cases = max((each.cases for each in measured.comparisons.values()), default=0)
    largest = max((each.max_abs_error for each in measured.comparisons.values()), default=0)
    passed = f"Every output passes in {counted(cases, 'case')}; the largest error is {largest:.3g}."
    passed = " ".join([passed, *islice(_figure_sentences(figures), _MAX_REPORTED)])
    assessment = pass_or_fail(
        faults, passed, outputs=figures, max_abs_error=finite_or_none(largest)
    )
    if unused and not floors:
        notes.append(f"The policy's tolerance for {quoted(unused)} matches no output.")
    outcome = "warn" if unused and assessment.outcome == "pass" else assessment.outcome
    message = " ".join([assessment.message, *dict.fromkeys(notes)])
    return Assessment(outcome, message, assessment.details)


class _Measurements:
    def __init__(self, context: CheckContext) -> None:
        self._context = context
        keys = context.request.candidate.identities.outputs
        ports = {port.name: port for port in context.model.signature.outputs}
        self.comparisons = {
            output: OutputComparison(context.tolerance(output), ports[output]) for output in keys
        }
        self._label_metrics = {output: LabelMetrics(context.tolerance(output)) for output in keys}
        self._baseline_metrics: dict[str, LabelMetrics] = {}
        self._baseline_runs: dict[str, RunResult] = {}
        results = context.candidate_run.results()
        for case, result in zip(context.golden_cases(), results, strict=True):
            # By lineage key, because an output that was listed twice now has two names.
            expected = {keys[name]: value for name, value in case.outputs.items()}
            for output, value in result.outputs.items():
                if keys[output] in expected:
                    self.comparisons[output].add(case.name, value, expected[keys[output]])
                self._label_metrics[output].add(case.name, value, _labels(case, output))

    def faults(self, output: str, notes: list[str]) -> Iterator[str]:
        comparison = self.comparisons[output]
        if not comparison.cases:
            yield (
                f"The goldens have no expected values for output `{output}`. Re-record them from "
                "this version, or upload new ones with `replace`."
            )
            return
        yield from distance_faults(output, comparison)
        attached = self._context.request.candidate.metrics
        yield from metric_faults(comparison.tolerance.min_metrics, attached)
        if comparison.tolerance.needs_baseline:
            yield from self._measure_baseline(output, notes)
        yield from label_faults(
            output, self._label_metrics[output], self._baseline_metrics.get(output)
        )

    def label_figures(self, output: str) -> dict[str, float | None]:
        sides = {"": self._label_metrics[output], "baseline_": self._baseline_metrics.get(output)}
        return {
            prefix + name: finite_or_none(mean.value)
            for prefix, metrics in sides.items()
            if metrics
            for name, mean in (("accuracy", metrics.accuracy), ("mean_error", metrics.mean_error))
            if mean.value is not None
        }

    def _measure_baseline(self, output: str, notes: list[str]) -> Iterator[str]:
        """Run the published version on the same cases. Yields a fault if that cannot be done."""
        context, tolerance = self._context, self.comparisons[output].tolerance
        against = tolerance.against or DEFAULT_BASELINE
        if (baseline := context.request.baselines.get(against)) is None:
            where = f" at `{against}`" if against else ""
            notes.append(f"Nothing is published{where} yet, so the relative rules were skipped.")
            return
        if against not in self._baseline_runs:
            stage = f"Running version {baseline.number}"
            run = context.lazy_model(baseline).run(context.golden_cases(baseline), stage)
            self._baseline_runs[against] = run
        run = self._baseline_runs[against]
        ours, theirs = context.request.candidate.golden_names, baseline.golden_names
        baseline_output = None
        if isinstance(ours, Pairing) and isinstance(theirs, Pairing):
            baseline_output = ours.inverse().then(theirs).outputs.get(output)
        cause = context.goldens_error(baseline) or run.error
        if cause or baseline_output is None:
            yield (
                f"Output `{output}` cannot be compared with the published version "
                f"{baseline.number}. {cause or 'That version has no such output.'} To publish "
                "across this change, take the relative rule out of the policy."
            )
            return
        metrics = self._baseline_metrics[output] = LabelMetrics(tolerance)
        for case, result in zip(context.golden_cases(baseline), run.results(), strict=True):
            metrics.add(case.name, result.outputs[baseline_output], _labels(case, baseline_output))


def _figure_sentences(figures: dict[str, Any]) -> Iterator[str]:
    for output, found in figures.items():
        for key, (words, rules) in _FIGURES.items():
            if found.get(key) is not None and any(rule in found["tolerance"] for rule in rules):
                before = found.get(f"baseline_{key}")
                against = "" if before is None else f", against the published {before:.6g}"
                yield f"`{output}` has {words} of {found[key]:.6g}{against}."


def _labels(case: GoldenCase, output: str) -> Value:
    return case.labels.get(output, case.labels.get(ANY_OUTPUT))


def _origin_notes(context: CheckContext) -> Iterable[str]:
    assert context.request.goldens is not None
    summary = context.request.goldens.summary
    if context.request.candidate.number in summary.recorded_from:
        yield "Expected outputs were recorded from this version itself."
    if summary.generated_cases:
        yield f"The inputs of {counted(summary.generated_cases, 'case')} were generated, not real."


def _unused_tolerances(context: CheckContext) -> list[str]:
    outputs = context.request.candidate.identities.outputs
    known = {ANY_OUTPUT, *(name for output in outputs for name in context.policy_names(output))}
    return [name for name in context.policy.tolerances if name not in known]
