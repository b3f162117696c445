"""The job `export`: convert a version to another format, and prove the result on the goldens."""

from pathlib import Path

from onnxgate.domain.exports import archive_name
from onnxgate.domain.job_kinds import ExportSpec
from onnxgate.domain.reports import CheckResult, ReportDraft, verdict_of
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import GateRequest, GateResult
from onnxgate_workers.engine.content import Content
from onnxgate_workers.jobs import blob_writer, engine_inputs
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.sandbox import SandboxFailure

_NO_GOLDENS = "The model has no golden set, so nothing could prove an export. Upload goldens."


def run_export_job(attempt: Attempt, job: JobInputs[ExportSpec]) -> None:
    registry, lease, export_format = attempt.registry, attempt.lease, job.spec.export
    context, version = inputs.gate_context(registry, lease, job.source)
    proof, file = _failure(_NO_GOLDENS), None
    if context.goldens:
        with attempt.verifying(engine_inputs.files_to_verify(context, version)):
            request = engine_inputs.gate_request(attempt, context, version)
            conversion = calls.ConvertRequest(files=request.candidate.files)
            archive = attempt.call(calls.CONVERT, conversion).path
            extents = Content.of(archive).extents
            proof = _prove(attempt, request, archive)
        if verdict_of(proof.checks) == "passed":
            file = blob_writer.store_file(attempt, archive_name(export_format), extents)

    basis = context.basis_for(version.metrics)
    report = ReportDraft(basis=basis, checks=proof.checks, runtime=proof.runtime)
    results.record_export(registry, lease, job.source, export_format, report, file)


def _prove(attempt: Attempt, request: GateRequest, archive: Path) -> GateResult:
    """In a fresh child, so that nothing left over from the conversion can help the archive."""
    try:
        return attempt.call(calls.PROVE, calls.ProofRequest(**dict(request), archive=archive))
    except SandboxFailure as failure:
        return _failure(f"The export failed. {failure.detail}")


def _failure(message: str) -> GateResult:
    return GateResult(checks=[CheckResult(name="regression", outcome="fail", message=message)])
