"""The check `probes`: compare the candidate with its controls on inputs that the goldens miss."""

from collections.abc import Iterator

from onnxgate.domain.artifacts import PROBE_OUTPUTS, probe_input
from onnxgate.domain.lineage import Pairing, pair_relatives
from onnxgate.domain.probes import Coverage, Finding, ProbeDetails
from onnxgate.domain.reports import Outcome
from onnxgate.domain.steps import Effect
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.calls import ControlInput, ModelInput, ParentInput
from onnxgate_workers.engine.checks.context import Assessment, CheckContext
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.pack import write_pack
from onnxgate_workers.engine.probes.alone import Alone
from onnxgate_workers.engine.probes.comparison import Comparison, Control, NotComparable, Result
from onnxgate_workers.engine.probes.control_runs import ControlRuns
from onnxgate_workers.engine.probes.findings import coverage_text
from onnxgate_workers.engine.probes.plan import choose_cases
from onnxgate_workers.engine.probes.session import Session
from onnxgate_workers.engine.runtime import runtime_facts

_MAX_WARNINGS = 2


def probes(context: CheckContext) -> Assessment:
    request, run = context.request, context.candidate_run
    parent = request.parent
    if parent and parent.inherit_probes:
        return _inherited(parent)
    if run.load_error or (not parent and (run.run_error or context.goldens_error())):
        return Assessment("skip", "Probes start from the goldens, and the model runs none.")
    if (
        parent
        and parent.effect == Effect.EXACT
        and not (request.controls or _earlier(parent).failures)
    ):
        return Assessment("skip", "The steps cannot change an output, on any input.")
    try:
        return _Probing(context).assessment()
    finally:
        context.workspace.progress("Judging the results")


class _Probing:
    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._request = request = context.request
        self._seconds = context.policy.checks.probes.max_seconds
        self._candidate = Session(
            context.candidate, "the model", context.workspace, request.fatal_probes
        )
        self._earlier = _earlier(request.parent)

    def assessment(self) -> Assessment:
        details, sentences = ProbeDetails(), []
        probed: set[tuple[str, int]] = set()
        for control in self._controls():
            label = control.runs.session.label
            try:
                result = Comparison(control, self._candidate, self._seconds).result()
            except NotComparable as cause:
                sentences.append(f"No probe ran against {label}, because {cause}.")
                continue
            finally:
                control.runs.session.release()
            self._keep(control, result)
            details.findings += result.findings
            details.coverage.append(result.coverage)
            sentences.append(coverage_text(result.coverage, label))
            probed |= result.dynamic_axes
        details.findings += self._still_failing(details.coverage)
        ports = self._context.model.signature.inputs
        if cases := choose_cases(self._context.golden_cases(), ports):
            alone = Alone(self._candidate, cases, self._seconds / 2).result(probed)
            details.findings += alone.findings
            details.batch_faults = alone.batch_faults
            if not details.coverage:
                details.coverage.append(alone.coverage)
                sentences.append(coverage_text(alone.coverage, None))
        if not details.coverage and not details.findings:
            return Assessment("skip", " ".join(sentences) or "There is no input to start from.")
        return _assessment(details, sentences)

    def _controls(self) -> Iterator[Control]:
        """The parent first, unless the edit is a copy of it."""
        parent, inputs = self._request.parent, list(self._request.controls)
        if parent and parent.effect != Effect.EXACT and not parent.unrunnable:
            inputs = [each for each in inputs if each.number != parent.number]
            yield self._control(ControlInput(**dict(parent), related=True), parent)
        for each in inputs:
            yield self._control(each)

    def _control(self, version: ControlInput, as_parent: ParentInput | None = None) -> Control:
        context, parent = self._context, self._request.parent
        label = "the original" if version.number is None else f"version {version.number}"
        session = Session(
            context.lazy_model(version),
            label,
            context.workspace,
            self._request.fatal_probes,
            trace_branches=True,
        )
        facts = runtime_facts(context.policy.runtime, context.workspace.config)
        runtime = f"{facts | {'threads': None}} {context.policy.runtime.provider_options}"
        kept = Content(version.kept_outputs) if version.kept_outputs else None

        def tolerance_of(output: str) -> Tolerance:
            is_proof = as_parent and as_parent.effect == Effect.CLOSE
            return context.proof_tolerance(output) if is_proof else context.tolerance(output)

        # Surgery is meant to change values, unless it is to repair those that failed.
        same_values = version.same_values and not (parent and parent.meant_to_change)
        failed = {each.control for each in self._earlier.failures if each.values_compared}
        return Control(
            ControlRuns(session, self._seconds / 2, runtime, kept),
            version.number,
            _pairing(version, self._request.candidate),
            lambda: context.golden_cases(version),
            tolerance_of,
            same_values or version.number in failed,
            version.related,
        )

    def _keep(self, control: Control, result: Result) -> None:
        """A parent's outputs are not kept, so that an edit adds little to storage."""
        scratch = self._context.workspace.scratch
        paths = {probe_input(id): write_pack([case], scratch) for id, case in result.inputs.items()}
        is_parent = self._request.parent and control.number == self._request.parent.number
        if not is_parent and (outputs := control.runs.to_keep(scratch)):
            paths[PROBE_OUTPUTS] = outputs
        if paths and control.number is not None:
            files = {name: Content.of(path).extents for name, path in paths.items()}
            self._context.kept_files[control.number] = files

    def _still_failing(self, coverage: list[Coverage]) -> Iterator[Finding]:
        """The parent's failures, unless the edit went through the same comparison."""
        parent = self._request.parent
        if not (parent and parent.probes):
            return
        after = {each.control: each for each in coverage}
        for finding in self._earlier.failures:
            if (new := after.get(finding.control)) and new.would_show(finding):
                continue
            if new or parent.probes.current:
                yield finding.model_copy(update={"found_in": finding.found_in or parent.number})


def _earlier(parent: ParentInput | None) -> ProbeDetails:
    details = parent.probes.result.details if parent and parent.probes else {}
    return ProbeDetails.model_validate(details)


def _inherited(parent: ParentInput) -> Assessment:
    assert parent.probes is not None
    result, details = parent.probes.result, _earlier(parent)
    start = (
        ""
        if details.inherited_from
        else f"The edit keeps the outputs of version {parent.number}, and so its result. "
    )
    details.inherited_from = details.inherited_from or parent.number
    return Assessment(result.outcome, start + result.message, details.model_dump(mode="json"))


def _pairing(control: ControlInput, candidate: ModelInput) -> Pairing:
    """The control's names → the candidate's: by lineage, through the goldens, or as they are."""
    if control.related:
        return pair_relatives(control.identities, candidate.identities)
    theirs, ours = control.golden_names, candidate.golden_names
    if isinstance(theirs, Pairing) and isinstance(ours, Pairing):
        return theirs.inverse().then(ours)
    old, new = control.identities, candidate.identities
    return Pairing(
        inputs={name: name for name in old.all_inputs if name in new.all_inputs},
        outputs={name: name for name in old.outputs if name in new.outputs},
    )


def _assessment(details: ProbeDetails, coverage: list[str]) -> Assessment:
    shown = details.failures[:1] or details.findings[:_MAX_WARNINGS]
    sentences = [finding.message for finding in shown]
    if shown and (ancestor := shown[0].found_in):
        sentences.insert(
            0, f"Version {ancestor} failed, and no probe can show that this edit repairs it."
        )
    none_ran = any(not (each.complete or each.probes) for each in details.coverage)
    outcome: Outcome = "warn" if details.findings or none_ran else "pass"
    outcome = "fail" if details.failures else outcome
    message = " ".join(sentences if details.failures else sentences + coverage)
    return Assessment(outcome, message, details.model_dump(mode="json"))
