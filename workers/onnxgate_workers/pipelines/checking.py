"""The stage that runs the gate."""

from onnxgate.domain.errors import Problem
from onnxgate.domain.files import Extent
from onnxgate.domain.orders import Dossier, Findings, VersionFacts
from onnxgate.domain.verdicts import CheckResult
from onnxgate.registry import dossiers, results
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import GateRequest, Parent, Subject
from onnxgate_workers.pipelines import subjects
from onnxgate_workers.pipelines.attempt import Attempt
from onnxgate_workers.pipelines.hooks import run_python_hooks
from onnxgate_workers.sandbox import Runaway


def check_version(attempt: Attempt, number: int) -> None:
    """Give a stored version a current report, and make that the job's result."""
    registry, lease = attempt.registry, attempt.lease
    if not dossiers.needs_checking(registry, lease, number):
        results.adopt_report(registry, lease, number)
        return
    dossier, version = dossiers.dossier(registry, lease, number)
    try:
        findings = _check(attempt, dossier, version)
    except Problem as problem:
        # Without a report of the failure, an earlier one that passed would still stand.
        failure = Findings(basis=dossier.basis, checks=[_as_check(problem)])
        results.record_report(registry, lease, number, failure)
        raise
    results.record_report(registry, lease, number, findings)


def run_gate(
    attempt: Attempt,
    dossier: Dossier,
    candidate: Subject,
    parent: Parent | None,
    known_weights: list[Extent] | None,
) -> Findings:
    request = GateRequest(
        candidate=candidate,
        parent=parent,
        baselines={
            against: subjects.subject_of(attempt, dossier, version)
            for against, version in dossier.baselines.items()
        },
        goldens=subjects.goldens_of(attempt, dossier),
        policy=dossier.policy,
        known_weights=known_weights,
    )
    try:
        result = attempt.call(calls.GATE, request)
    except Runaway as runaway:
        if parent is None or runaway.stage != calls.RUNNING_PARENT:
            raise
        parent.unrunnable = runaway.detail
        result = attempt.call(calls.GATE, request)
    metrics = candidate.metrics if dossier.policy.reads_metrics else None
    return Findings(
        basis=dossier.basis.model_copy(update={"metrics": metrics}),
        checks=result.checks + run_python_hooks(attempt, request, result),
        fingerprints=result.fingerprints,
        runtime=result.runtime,
    )


def _check(attempt: Attempt, dossier: Dossier, version: VersionFacts) -> Findings:
    involved, parent = [version], None
    if (number := version.line[0].parent) is not None:
        involved.append(facts := dossiers.version_facts(attempt.registry, attempt.lease, number))
        parent = subjects.parent_of(attempt, dossier, facts, version.effect)
        parent.unrunnable = None if facts.files else "It was deleted."
    with attempt.verifying(subjects.evidence(dossier, *involved)):
        candidate = subjects.subject_of(attempt, dossier, version)
        known = subjects.known_weights(attempt, version)
        return run_gate(attempt, dossier, candidate, parent, known)


def _as_check(problem: Problem) -> CheckResult:
    if not isinstance(problem, Runaway):
        name = "integrity" if problem.code == "damaged_blob" else "gate"
        return CheckResult(name=name, outcome="error", message=problem.detail)
    name = "runtime_load" if problem.stage == calls.LOADING else "regression"
    return CheckResult(name=name, outcome="fail", message=f"The model failed. {problem.detail}")
