"""Run every check on the exact bytes of a version."""

import logging

from onnxgate.domain.errors import Problem
from onnxgate.domain.policy import Rule
from onnxgate.domain.reports import CheckResult, apply_severity, blocking
from onnxgate_workers.engine.calls import GateRequest, GateResult, Workspace
from onnxgate_workers.engine.checks import CHECKS
from onnxgate_workers.engine.checks.context import Assessment, CheckContext
from onnxgate_workers.engine.checks.kept_outputs import files_to_keep
from onnxgate_workers.engine.content import Files
from onnxgate_workers.engine.goldens.pack import write_pack
from onnxgate_workers.engine.runtime import runtime_facts

log = logging.getLogger(__name__)


def run_gate(request: GateRequest, workspace: Workspace) -> GateResult:
    context = CheckContext(request, workspace)
    try:
        runtime = runtime_facts(request.policy.runtime, workspace.config)
        run = context.candidate_run
    except Problem as problem:  # this worker cannot run the model as the policy asks
        failure = CheckResult(name="runtime_load", outcome="error", message=problem.detail)
        return GateResult(checks=[failure])
    workspace.progress("Judging the results")
    has_python_checks = any(hook.python for hook in request.policy.hooks)
    checks = [result for name in CHECKS if (result := run_check(name, context))]
    becomes_baseline = request.is_next_baseline and not blocking(checks)
    return GateResult(
        checks=checks,
        fingerprints=run.fingerprints,
        runtime=runtime,
        runtime_signature=run.signature,
        kept_files=_kept_files(context),
        candidate_files=files_to_keep(context, request.candidate, run) if becomes_baseline else {},
        model_path=context.candidate.path,
        outputs_path=write_pack(run.results(), workspace.scratch) if has_python_checks else None,
    )


def run_check(name: str, context: CheckContext) -> CheckResult | None:
    try:
        assessment = CHECKS[name](context)
    except MemoryError:
        raise
    except Exception as error:  # a check that crashes must block, and not hide the others
        log.exception("The check %s crashed", name)
        assessment = Assessment("error", f"The check crashed: {type(error).__name__}: {error}")
    if assessment is None:
        return None
    rule: Rule = getattr(context.policy.checks, name, None) or Rule()
    return CheckResult(
        name=name,
        outcome=apply_severity(assessment.outcome, rule.severity),
        message=assessment.message,
        details=assessment.details,
    )


def _kept_files(context: CheckContext) -> dict[int, Files]:
    kept = dict(context.kept_files)
    for number, (baseline, run) in context.baseline_runs.items():
        if number is not None and (files := files_to_keep(context, baseline, run)):
            kept[number] = kept.get(number, {}) | files
    return kept
