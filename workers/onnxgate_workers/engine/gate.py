"""Run every check on the exact bytes of a version."""

import logging

from onnxgate.domain.errors import Problem
from onnxgate.domain.policy import Rule
from onnxgate.domain.reports import CheckResult, apply_severity
from onnxgate_workers.engine.calls import GateRequest, GateResult, Workspace
from onnxgate_workers.engine.checks import CHECKS
from onnxgate_workers.engine.checks.context import Finding, Gate
from onnxgate_workers.engine.runtime import runtime_facts

log = logging.getLogger(__name__)


def run_gate(request: GateRequest, workspace: Workspace) -> GateResult:
    gate = Gate(request, workspace)
    try:
        runtime = runtime_facts(request.policy.runtime, workspace.config)
        trial = gate.trial
    except Problem as problem:  # this worker cannot run the model as the policy asks
        failure = CheckResult(name="runtime_load", outcome="error", message=problem.detail)
        return GateResult(checks=[failure])
    workspace.progress("Judging the results")
    return GateResult(
        checks=[result for name in CHECKS if (result := _run_check(name, gate))],
        fingerprints=trial.fingerprints,
        runtime=runtime,
        model_path=gate.candidate.path,
        outputs_path=trial.path,
    )


def _run_check(name: str, gate: Gate) -> CheckResult | None:
    try:
        finding = CHECKS[name](gate)
    except MemoryError:
        raise
    except Exception as error:  # a check that breaks must block, and not hide the others
        log.exception("The check %s broke", name)
        finding = Finding("error", f"The check broke: {type(error).__name__}: {error}")
    if finding is None:
        return None
    rule: Rule = getattr(gate.policy.checks, name, None) or Rule()
    return CheckResult(
        name=name,
        outcome=apply_severity(finding.outcome, rule.severity),
        message=finding.message,
        details=finding.details,
    )
