"""The stage that runs the gate."""

from onnxgate.domain.errors import Problem
from onnxgate.domain.files import LocalExtent
from onnxgate.domain.gate_context import GateContext, VersionInfo
from onnxgate.domain.reports import CheckResult, ReportDraft
from onnxgate.registry.jobs import inputs, results
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import GateRequest, ModelInput, ParentInput
from onnxgate_workers.jobs import engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.python_checks import run_python_checks
from onnxgate_workers.sandbox import SandboxFailure


def check_version(attempt: Attempt, number: int) -> None:
    """Give a stored version a current report, and make that the job's result."""
    registry, lease = attempt.registry, attempt.lease
    if not inputs.needs_checking(registry, lease, number):
        results.reuse_report(registry, lease, number)
        return
    context, version = inputs.gate_context(registry, lease, number)
    try:
        findings = _check(attempt, context, version)
    except Problem as problem:
        # Without a report of the failure, an earlier one that passed would still stand.
        failure = ReportDraft(basis=context.basis, checks=[_as_check(problem)])
        results.record_report(registry, lease, number, failure)
        raise
    results.record_report(registry, lease, number, findings)


def build_report(
    attempt: Attempt,
    context: GateContext,
    candidate: ModelInput,
    parent: ParentInput | None,
    known_weights: list[LocalExtent] | None,
) -> ReportDraft:
    request = GateRequest(
        candidate=candidate,
        parent=parent,
        baselines={
            against: engine_inputs.model_input(attempt, context, version)
            for against, version in context.baselines.items()
        },
        goldens=engine_inputs.goldens_of(attempt, context),
        policy=context.policy,
        known_weights=known_weights,
    )
    try:
        result = attempt.call(calls.GATE, request)
    except SandboxFailure as failure:
        if parent is None or failure.stage != calls.RUNNING_PARENT:
            raise
        parent.unrunnable = failure.detail
        result = attempt.call(calls.GATE, request)
    metrics = candidate.metrics if context.policy.reads_metrics else None
    return ReportDraft(
        basis=context.basis.model_copy(update={"metrics": metrics}),
        checks=result.checks + run_python_checks(attempt, request, result),
        fingerprints=result.fingerprints,
        runtime=result.runtime,
    )


def _check(attempt: Attempt, context: GateContext, version: VersionInfo) -> ReportDraft:
    involved, parent = [version], None
    if (number := version.line[0].parent) is not None:
        involved.append(facts := inputs.version_info(attempt.registry, attempt.lease, number))
        parent = engine_inputs.parent_of(attempt, context, facts, version.effect)
        parent.unrunnable = None if facts.files else "It was deleted."
    with attempt.verifying(engine_inputs.files_to_verify(context, *involved)):
        candidate = engine_inputs.model_input(attempt, context, version)
        known = engine_inputs.known_weights(attempt, version)
        return build_report(attempt, context, candidate, parent, known)


def _as_check(problem: Problem) -> CheckResult:
    if not isinstance(problem, SandboxFailure):
        name = "integrity" if problem.code == "damaged_blob" else "gate"
        return CheckResult(name=name, outcome="error", message=problem.detail)
    name = "runtime_load" if problem.stage == calls.LOADING else "regression"
    return CheckResult(name=name, outcome="fail", message=f"The model failed. {problem.detail}")
