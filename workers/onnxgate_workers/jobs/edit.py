"""The stage that makes an edited version, with its proof."""

from concurrent.futures import Future

from onnxgate.domain import versions
from onnxgate.domain.errors import ProofFailed
from onnxgate.domain.gate_context import GateContext, VersionInfo
from onnxgate.domain.job_specs import JobSpec, edit_origin
from onnxgate.domain.reports import verdict_of
from onnxgate.domain.steps import effect_of
from onnxgate.domain.versions import VersionDraft
from onnxgate.registry.jobs import inputs, results
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import EditResult, ModelInput
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import build_report, check_version
from onnxgate_workers.jobs.dry_run import preview, unchanged_preview


def edit_version(attempt: Attempt, order: JobSpec, number: int) -> None:
    registry, lease = attempt.registry, attempt.lease
    context, source = inputs.gate_context(registry, lease, number)
    origin = edit_origin(number, order.steps, context.policy)
    if not order.dry_run and (child := inputs.version_with_origin(registry, lease, origin)):
        facts = inputs.version_info(registry, lease, child)
        if attempt.are_intact(facts.files + facts.artifacts):
            if order.upload:
                results.annotate_child(registry, lease, order, child)
            check_version(attempt, child)
            return

    with attempt.verifying(engine_inputs.files_to_verify(context, source)):
        parent = engine_inputs.parent_of(attempt, context, source, effect_of(order.steps))
        request = calls.ApplyStepsRequest(
            parent=parent,
            steps=order.steps,
            policy=context.policy,
            goldens=engine_inputs.goldens_of(attempt, context),
        )
        edited = attempt.call(calls.EDIT, request)
        if edited.files is None:
            _change_nothing(attempt, order, number, edited)
            return
        known = engine_inputs.known_weights(attempt, source)
        digests = [attempt.digest(extents) for extents in edited.files.values()]
        description = calls.DescribeRequest(files=edited.files, known_weights=known)
        describing = attempt.threads.submit(_describe_after, attempt, digests, description)
        candidate = _candidate(context, order, source, edited)
        findings = build_report(attempt, context, candidate, parent, known)
        described = describing.result()

    for check in findings.checks:
        if check.name == "equivalence" and check.outcome == "fail":
            raise ProofFailed(check.message)
    if order.dry_run:
        result = {"dry_run": preview(attempt, source, edited, described, findings)}
        results.record_outcome(registry, lease, verdict_of(findings.checks), result)
        return
    files, artifacts = blob_writer.store(attempt, edited.files, described.artifacts)
    draft = VersionDraft(
        origin=origin,
        files=files,
        artifacts=artifacts,
        signature=described.signature,
        summary=described.summary,
        identities=edited.identities,
        parent=number,
        notes=edited.notes,
    )
    results.record_edit(registry, lease, order, draft, findings)


def _describe_after(
    attempt: Attempt, digests: list[Future[str]], request: calls.DescribeRequest
) -> calls.Description:
    """Hashing and describing take turns on one core, which leaves the gate the other."""
    for digest in digests:
        digest.result()
    return attempt.call(calls.DESCRIBE, request)


def _change_nothing(attempt: Attempt, order: JobSpec, number: int, edited: EditResult) -> None:
    if order.dry_run:
        result = {"dry_run": unchanged_preview(edited)}
        results.record_outcome(attempt.registry, attempt.lease, None, result)
    else:
        check_version(attempt, number)


def _candidate(
    context: GateContext, order: JobSpec, source: VersionInfo, edited: EditResult
) -> ModelInput:
    return ModelInput(
        files=edited.files or {},
        identities=edited.identities,
        golden_names=engine_inputs.golden_names_of_child(context, source, edited.identities),
        metrics=versions.inherited_metrics(source.metrics, effect_of(order.steps)),
    )
