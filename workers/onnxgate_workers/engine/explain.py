"""Explain how a candidate differs from a control."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

from onnxgate.domain.errors import Invalid, counted, quoted
from onnxgate.domain.explanation import Explanation, Suspect
from onnxgate.domain.lineage import Pairing, pair_relatives
from onnxgate_workers.engine.calls import ExplanationRequest, ModelInput, Workspace
from onnxgate_workers.engine.checks.context import CheckContext
from onnxgate_workers.engine.comparison.output_comparison import finite_or_none
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.explanation.findings import MAX_SUSPECTS, Findings
from onnxgate_workers.engine.explanation.outputs import OutputDifferences, compare_runs
from onnxgate_workers.engine.explanation.tracing import NOISE, Tracer
from onnxgate_workers.engine.goldens.generation import generate_cases
from onnxgate_workers.engine.goldens.pack import GoldenCase, read_pack
from onnxgate_workers.engine.lazy_model import LazyModel
from onnxgate_workers.engine.runtime import Unrunnable

_TRACED_CASES = 3
_MAX_CHANGES = 5
_FAULTS = {
    "non_finite": "gives NaN or inf where the control does not, or the reverse",
    "shape": "has another shape or type",
    "crash": "cannot be computed",
}


def explain(request: ExplanationRequest, workspace: Workspace) -> Explanation:
    context = CheckContext(request, workspace)
    control, candidate = context.lazy_model(request.against), context.candidate
    names = _pair_interfaces(request.against, request.candidate)
    samples, noun = _cases(context, control, names)
    probes = [case for extents in request.probes for case in read_pack(Content(extents))]

    def cases() -> Iterable[GoldenCase]:
        return chain(samples(), probes)

    before = control.run(cases(), "Running the control")
    if before.error:
        raise Unrunnable(f"There is nothing to compare with, as the control fails. {before.error}")
    after = candidate.run((case.renamed(names) for case in cases()), "Running the candidate")
    if after.load_error:
        raise Unrunnable(f"No values can be compared. {after.load_error}")
    outputs = compare_runs(cases, before, after, names, _TRACED_CASES)

    tracer = Tracer(control.model, candidate.model, names, request.policy.runtime, workspace)
    traced, traces = outputs.worst_cases(), []
    for case in traced:
        workspace.progress(f"Comparing the values inside, in case {case.name}")
        traces.append(tracer.trace(case, MAX_SUSPECTS))
    findings = Findings(tracer, traces)
    suspects = findings.suspects()
    where = counted(outputs.cases - len(probes), noun)
    where += f" and {counted(len(probes), 'failed probe')}" if probes else ""
    overall = (
        f"{after.run_error.rstrip('.')}." if after.run_error else _outputs_text(outputs, where)
    )
    return Explanation(
        version=request.candidate.number,
        against=request.against.number,
        summary=" ".join([overall, *_cause(suspects)]),
        suspects=suspects,
        outputs={name: finite_or_none(error) for name, error in outputs.errors.items()},
        values=findings.values(),
        cases=outputs.cases,
        traced_cases=[case.name for case in traced],
        notes=[
            *_interface_notes(request, names),
            *([] if after.error else _advice(outputs, findings)),
            *findings.notes(),
        ],
    )


def _pair_interfaces(control: ModelInput, candidate: ModelInput) -> Pairing:
    """By the goldens or the lineage, then by name, then by position."""
    old, new, known = control.identities, candidate.identities, _recorded_pairs(control, candidate)
    names = Pairing(
        inputs=_completed(known.inputs, old.inputs, new.inputs),
        outputs=_completed(known.outputs, old.outputs, new.outputs),
    )
    if lacking := [name for name in new.inputs if name not in names.inputs.values()]:
        raise Invalid(
            "unmatched_names",
            f"The two cannot run on the same cases: the control has no input {quoted(lacking)}.",
        )
    return names


def _recorded_pairs(control: ModelInput, candidate: ModelInput) -> Pairing:
    if isinstance(control.golden_names, Pairing) and isinstance(candidate.golden_names, Pairing):
        return control.golden_names.inverse().then(candidate.golden_names)
    return pair_relatives(control.identities, candidate.identities)


def _completed(
    known: Mapping[str, str], olds: Iterable[str], news: Iterable[str]
) -> dict[str, str]:
    free = [name for name in news if name not in known.values()]
    pairs = dict(known) | {name: name for name in olds if name not in known and name in free}
    left = [name for name in olds if name not in pairs]
    free = [name for name in free if name not in pairs.values()]
    return pairs | (dict(zip(left, free, strict=True)) if len(left) == len(free) else {})


def _cases(
    context: CheckContext, control: LazyModel, names: Pairing
) -> tuple[Callable[[], Iterable[GoldenCase]], str]:
    """The cases in the control's names, and what to call one."""
    if not context.goldens_error(control.model_input):
        return lambda: context.golden_cases(control.model_input), "golden case"
    back = names.inverse()
    if not context.goldens_error() and set(control.model_input.identities.inputs) <= set(
        names.inputs
    ):
        return lambda: (case.renamed(back) for case in context.golden_cases()), "golden case"
    ports, run = control.model.signature.inputs, control.runner().run_again
    generated = generate_cases(ports, run, _TRACED_CASES, control.model)
    return lambda: generated, "generated case"


def _outputs_text(outputs: OutputDifferences, cases: str) -> str:
    if not outputs.errors:
        return "The two have no output in common."
    if not outputs.largest:
        return f"The outputs are equal in {cases}."
    name = max(outputs.errors, key=outputs.errors.__getitem__)
    if (error := finite_or_none(outputs.largest)) is None:
        return f"Output `{name}` differs in shape, type, NaN or inf in {cases}."
    return f"Output `{name}` has a relative error of up to {error:.3g} in {cases}."


def _cause(suspects: list[Suspect]) -> Iterator[str]:
    for worst in suspects[:1]:
        node = f"{worst.op_type} node" + (f" `{worst.node}`" if worst.node else "")
        place = f"`{worst.value}`, the output of the {node}"
        if fault := _FAULTS.get(worst.kind):
            yield f"{place}, {fault}."
        else:
            yield f"The largest error enters at {place}."
        if worst.control_op_type not in (None, worst.op_type):
            yield f"In the control, a {worst.control_op_type} node computes it."
        if worst.in_subgraph:
            yield "The cause is inside that node's subgraph, whose values are not compared."


def _interface_notes(request: ExplanationRequest, names: Pairing) -> Iterator[str]:
    recorded = _recorded_pairs(request.against, request.candidate)
    pairs = (*names.inputs.items(), *names.outputs.items())
    known = {*recorded.inputs.items(), *recorded.outputs.items()}
    if guesses := [f"`{a}` with `{b}`" for a, b in pairs if a != b and (a, b) not in known]:
        yield f"The names differ, so these were paired by position: {', '.join(guesses)}."
    outputs = request.candidate.identities.outputs
    if alone := [name for name in outputs if name not in names.outputs.values()]:
        yield f"Output {quoted(alone)} cannot be paired with an output of the control."


def _advice(outputs: OutputDifferences, findings: Findings) -> Iterator[str]:
    """What to do if the cases leave the difference unexplained."""
    unseen = findings.unseen_changes()
    if outputs.largest > NOISE and not findings.ranking:
        yield (
            "No node adds an error when it runs by itself. So the difference comes from rounding, "
            "from random numbers, or from how onnxruntime optimizes the two graphs."
        )
    if unseen and (outputs.largest <= NOISE or not findings.ranking):
        yield "The files differ where these cases show no error. " + " ".join(unseen[:_MAX_CHANGES])
        if unseen[_MAX_CHANGES:]:
            yield "`onnxgate diff` lists the other differences."
    if outputs.largest <= NOISE:
        yield "If the two differ on another input, add it to the goldens and explain again."
