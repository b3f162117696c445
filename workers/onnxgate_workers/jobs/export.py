"""The stage that exports a version to another format, and proves the export."""

from pathlib import Path

from onnxgate.domain.exports import PYTORCH, archive_name
from onnxgate.domain.gate_context import GateContext
from onnxgate.domain.reports import CheckResult, ReportDraft, verdict_of
from onnxgate.registry.jobs import inputs, results
from onnxgate_workers.engine.calls import (
    CONVERT,
    PROVE,
    ConvertRequest,
    GateResult,
    ModelInput,
    ProofRequest,
)
from onnxgate_workers.engine.content import Content, Files
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.sandbox import SandboxFailure

_NO_GOLDENS = "The model has no golden set, so nothing could prove an export. Upload goldens."


def export_version(attempt: Attempt, number: int) -> None:
    context, version = inputs.gate_context(attempt.registry, attempt.lease, number)
    proof = _failure(_NO_GOLDENS)
    files: Files = {}
    if context.goldens:
        with attempt.verifying(engine_inputs.files_to_verify(context, version)):
            source = engine_inputs.model_input(attempt, context, version)
            archive = attempt.call(CONVERT, ConvertRequest(files=source.files)).path
            files[archive_name(PYTORCH)] = Content.of(archive).extents
            proof = _prove(attempt, context, source, archive)

    metrics = version.metrics if context.policy.reads_metrics else None
    basis = context.basis.model_copy(update={"metrics": metrics})
    findings = ReportDraft(basis=basis, checks=proof.checks, runtime=proof.runtime)
    file = blob_writer.store(attempt, files)[0][0] if verdict_of(proof.checks) == "passed" else None
    results.record_export(attempt.registry, attempt.lease, number, PYTORCH, findings, file)


def _prove(attempt: Attempt, context: GateContext, source: ModelInput, archive: Path) -> GateResult:
    """In a fresh child, so that nothing left over from the conversion can help the archive."""
    baselines = context.baselines.items()
    request = ProofRequest(
        archive=archive,
        candidate=source,
        baselines={alias: engine_inputs.model_input(attempt, context, v) for alias, v in baselines},
        goldens=engine_inputs.goldens_of(attempt, context),
        policy=context.policy,
    )
    try:
        return attempt.call(PROVE, request)
    except SandboxFailure as failure:
        return _failure(f"The export failed. {failure.detail}")


def _failure(message: str) -> GateResult:
    return GateResult(checks=[CheckResult(name="regression", outcome="fail", message=message)])
