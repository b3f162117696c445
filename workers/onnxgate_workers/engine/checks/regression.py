"""Judge a version by the golden set's expected outputs and labels. This check never skips."""

from collections.abc import Iterator, Sequence
from typing import Any

from onnxgate.domain.errors import counted, quoted
from onnxgate.domain.patterns import select
from onnxgate.domain.reports import Outcome
from onnxgate.domain.steps import Effect
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.checks.baselines import Baselines
from onnxgate_workers.engine.checks.context import Assessment, CheckContext
from onnxgate_workers.engine.checks.output_rules import Judgement, OutputRule
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison, finite_or_none
from onnxgate_workers.engine.evaluation.class_names import graph_classes
from onnxgate_workers.engine.goldens.pack import paired

_FIX_HINT = "If the change is intended, record new goldens from this version."
_MAX_FAULTS = 6
_MAX_SUMMARIES = 4


def regression(context: CheckContext, fix_hint: str | None = None) -> Assessment:
    if cause := context.goldens_error():
        return Assessment("fail", cause)
    if context.candidate_run.load_error:
        return Assessment("fail", "The goldens were not run, because the model does not load.")
    if context.candidate_run.run_error:
        return Assessment("fail", context.candidate_run.run_error)
    if not (rules := _measured_rules(context)):
        return Assessment("fail", "The model has no outputs, so nothing shows that it works.")

    baselines = Baselines(context)
    judgements = [rule.judge(baselines) for rule in rules]
    comparisons = [rule.comparison for rule in rules]
    faults = [fault for each in judgements for fault in each.faults]
    notes = [*(note for each in judgements for note in each.notes), *_origin_notes(context)]
    outcome: Outcome = "pass"
    unused = _unused_tolerances(context)
    if floors := [key for key in unused if context.policy.tolerances[key].judges_quality]:
        faults.append(f"The policy sets a floor on {quoted(floors)}, and there is no such output.")
    elif unused:
        notes.append(f"The policy's tolerance for {quoted(unused)} matches no output.")
        outcome = "warn"

    errors = [error for each in judgements for error in each.errors]
    if faults or errors:
        outcome, sentences = "fail" if faults else "error", _first_faults(faults + errors)
        if differing := [each for each in comparisons if any(distance_faults("", each))]:
            sentences.append(fix_hint or _advice(context, differing))
    else:
        summaries = dict.fromkeys(text for each in judgements for text in each.summaries)
        sentences = [*list(summaries)[:_MAX_SUMMARIES], _all_passed(comparisons)]
    message = " ".join(filter(None, dict.fromkeys([*sentences, *notes])))
    return Assessment(outcome, message, _details(judgements, comparisons))


def _measured_rules(context: CheckContext) -> list[OutputRule]:
    keys = context.request.candidate.identities.outputs
    ports = {port.name: port for port in context.model.signature.outputs}
    classes = graph_classes(context.model)
    rules = [
        OutputRule(context, ports[output], tolerance, classes)
        for output in keys
        for tolerance in context.tolerances(output)
    ]
    for case, result in paired(context.expectations(), context.candidate_run.results()):
        # By lineage key, because an output that was listed twice now has two names.
        by_key = {keys[name]: value for name, value in case.outputs.items()}
        expected = {name: by_key[key] for name, key in keys.items() if key in by_key}
        for rule in rules:
            rule.add(case, result.outputs, expected)
    return rules


def _details(
    judgements: Sequence[Judgement], comparisons: Sequence[OutputComparison]
) -> dict[str, Any]:
    outputs: dict[str, dict[str, Any]] = {each.output: {} for each in judgements}
    # Where several entries judge one output, the figures of one that fails come last, and stay.
    for each in sorted(judgements, key=lambda each: bool(each.faults)):
        outputs[each.output] |= each.figures | {"passed": not (each.faults or each.errors)}
    return {
        "evaluation": [m.entry(each.output) for each in judgements for m in each.metrics],
        "outputs": outputs,
        "max_abs_error": finite_or_none(max(each.max_abs_error for each in comparisons)),
    }


def _first_faults(faults: list[str]) -> list[str]:
    faults = list(dict.fromkeys(faults))
    if (hidden := len(faults) - _MAX_FAULTS) <= 0:
        return faults
    return [*faults[:_MAX_FAULTS], f"The report's details have {counted(hidden, 'more fault')}."]


def _advice(context: CheckContext, differing: Sequence[OutputComparison]) -> str:
    """New goldens would hide what a lossy edit has lost, and would not help the next retrain."""
    if any(each.changed_form for each in differing):
        return _FIX_HINT
    unruled = [each.port.name for each in differing if each.port and each.tolerance == Tolerance()]
    if unruled and any(entry.judges_quality for entry in context.policy.tolerances.values()):
        return (
            f"The policy has no rule for {quoted(unruled)}, so it is compared value by value. To "
            "accept other values, give it one under `tolerances`."
        )
    parent = context.request.parent
    return "" if parent and parent.effect != Effect.EXACT else _FIX_HINT


def _all_passed(comparisons: Sequence[OutputComparison]) -> str:
    passed = f"Every output passes in {counted(max(each.cases for each in comparisons), 'case')}"
    errors = [each.max_abs_error for each in comparisons if each.judges_each_value]
    return f"{passed}; the largest error is {max(errors):.3g}." if errors else f"{passed}."


def _origin_notes(context: CheckContext) -> Iterator[str]:
    assert context.request.goldens is not None
    summary = context.request.goldens.summary
    if context.request.candidate.number in summary.recorded_from:
        yield "Expected outputs were recorded from this version itself."
    if summary.generated_cases:
        yield f"The inputs of {counted(summary.generated_cases, 'case')} were generated, not real."


def _unused_tolerances(context: CheckContext) -> list[str]:
    outputs = context.request.candidate.identities.outputs
    names = [name for output in outputs for name in context.policy_names(output)]
    return [key for key in context.policy.tolerances if not select(key, names)]
