"""The job `check`: run the gate on a version. Uploads, edits and new goldens use it too."""

from collections.abc import Iterable

from onnxgate.domain.assembly import WholeVersion
from onnxgate.domain.errors import Problem, Reason
from onnxgate.domain.gate_context import GateContext, VersionInfo
from onnxgate.domain.job_kinds import CheckSpec
from onnxgate.domain.probes import meant_to_change
from onnxgate.domain.reports import CheckResult, ReportDraft
from onnxgate.domain.steps import Effect
from onnxgate.domain.versions import inherited_metrics
from onnxgate.registry.jobs import graphs, inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import GateRequest, GateResult, ParentInput
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.probes import using_controls
from onnxgate_workers.jobs.python_checks import run_python_checks
from onnxgate_workers.sandbox import SandboxFailure


def run_check_job(attempt: Attempt, job: JobInputs[CheckSpec]) -> None:
    attempt.is_dry_run = job.spec.dry_run
    check_version(attempt, job.source, force=True)


def check_version(attempt: Attempt, number: int, *, force: bool = False) -> None:
    """Give a stored version a current report, and make that the job's result."""
    registry, lease = attempt.registry, attempt.lease
    if not inputs.needs_checking(registry, lease, number, force=force):
        results.reuse_report(registry, lease, number)
        return
    whole, policy = graphs.whole_version(registry, lease, number)
    reports, problems = check_graphs(attempt, number, whole, whole.graphs, force=force)
    damage = []
    try:
        with attempt.verifying(whole.companions):
            pass
    except Problem as problem:
        problems.append(problem)
        damage.append(_as_check(problem))
    # Without a report of a failure, an earlier one that passed would still count.
    record = results.record_dry_run if attempt.is_dry_run else results.record_report
    record(registry, lease, number, whole.report(reports, policy, damage))
    if problems:
        raise problems[0]


def check_graphs(
    attempt: Attempt,
    number: int,
    whole: WholeVersion,
    names: Iterable[str],
    *,
    force: bool = False,
    effect: Effect = Effect.EXACT,
) -> tuple[dict[str, ReportDraft], list[Problem]]:
    """A report for each graph, and what ended the run of any.

    One of several that is unchanged keeps its report while that is current. `effect` is that of an
    edit of the other graphs, which decides whether the version's metrics still count.
    """
    reports, problems = {}, []
    for name in names:
        with attempt.on_graph(name):
            context, version = inputs.gate_context(attempt.registry, attempt.lease, number)
            version.metrics = inherited_metrics(version.metrics, effect)
            graph, basis = whole.graphs[name], context.basis_for(version.metrics)
            if len(whole.graphs) > 1 and not force and attempt.are_intact(graph.files):
                kept = graphs.current_graph_report(
                    attempt.registry, attempt.lease, graph.origin, basis
                )
                if kept:
                    reports[name] = kept
                    continue
            try:
                result = _check(attempt, context, version)
                reports[name] = as_report(result, context, version.metrics)
            except Problem as problem:
                reports[name] = ReportDraft(basis=context.basis, checks=[_as_check(problem)])
                problem.detail = attempt.about_graph(problem.detail)
                problems.append(problem)
    return reports, problems


def run_all_checks(attempt: Attempt, request: GateRequest) -> GateResult:
    """The built-in checks, then the policy's Python checks."""
    result = _run_gate(attempt, request)
    if not attempt.is_dry_run:
        _keep_files(attempt, request.candidate.number, result)
    result.checks = result.checks + run_python_checks(attempt, request, result)
    if result.model_path:
        attempt.discard(result.model_path.parent)
    return result


def _keep_files(attempt: Attempt, candidate: int | None, result: GateResult) -> None:
    """An edit's result has no number yet, so its files are stored with it later."""
    for number, files in (*result.kept_files.items(), (candidate, result.candidate_files)):
        if number is not None and files:
            [stored] = blob_writer.store(attempt, files)
            results.record_kept_files(attempt.registry, attempt.lease, number, stored)


def _run_gate(attempt: Attempt, request: GateRequest) -> GateResult:
    """If the parent or a probe ends the sandbox, the gate is told so and runs again without it."""
    while True:
        try:
            return attempt.call(calls.GATE, request)
        except SandboxFailure as failure:
            parent, stage = request.parent, failure.stage
            if parent and not parent.unrunnable and stage == calls.RUNNING_PARENT:
                parent.unrunnable = failure.detail
            elif stage.startswith(calls.PROBING) and stage not in request.fatal_probes:
                # Assigned, since only the fields that were set reach the sandbox.
                request.fatal_probes |= {stage: Reason(failure.code, failure.what)}
            else:
                raise


def as_report(result: GateResult, context: GateContext, metrics: dict[str, float]) -> ReportDraft:
    return ReportDraft(
        basis=context.basis_for(metrics),
        checks=result.checks,
        fingerprints=result.fingerprints,
        runtime=result.runtime,
        runtime_signature=result.runtime_signature,
    )


def _check(attempt: Attempt, context: GateContext, version: VersionInfo) -> GateResult:
    involved, parent_input = [version], None
    edit = _last_edit(attempt, version)
    if (number := edit.lineage[0].parent) is not None:
        involved.append(parent := inputs.version_info(attempt.registry, attempt.lease, number))
        parent_input = ParentInput(
            **dict(engine_inputs.model_input(attempt, context, parent)),
            effect=edit.effect,
            fingerprints=parent.fingerprints,
            unrunnable=None if parent.files else "It was deleted.",
            meant_to_change=meant_to_change(edit.ops),
        )
        if not attempt.is_dry_run:  # which must not inherit results from another runtime
            parent_input.probes = inputs.earlier_probes(attempt.registry, attempt.lease, number)
    with attempt.verifying(engine_inputs.files_to_verify(context, *involved)):
        request = engine_inputs.gate_request(attempt, context, version)
        request.parent = parent_input
        with using_controls(attempt, request, version):
            return run_all_checks(attempt, request)


def _last_edit(attempt: Attempt, graph: VersionInfo) -> VersionInfo:
    """The version that last changed a graph, or its upload. An edit of another proves nothing."""
    while not graph.ops and (parent := graph.lineage[0].parent) is not None:
        graph = inputs.version_info(attempt.registry, attempt.lease, parent)
    return graph


def _as_check(problem: Problem) -> CheckResult:
    if not isinstance(problem, SandboxFailure):
        name = "integrity" if problem.code == "damaged_blob" else "gate"
        return CheckResult(name=name, outcome="error", message=problem.detail)
    name = "runtime_load" if problem.stage == calls.LOADING else "regression"
    return CheckResult(name=name, outcome="fail", message=f"The model failed. {problem.detail}")
