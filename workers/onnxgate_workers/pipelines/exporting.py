"""The stage that exports a version to another format, and proves the export."""

from pathlib import Path

from onnxgate.domain.exports import PYTORCH, archive_name
from onnxgate.domain.orders import Dossier, Findings
from onnxgate.domain.verdicts import CheckResult, verdict_of
from onnxgate.registry import dossiers, exports
from onnxgate_workers.engine.calls import GateResult, Subject
from onnxgate_workers.engine.content import Content, Files
from onnxgate_workers.engine.export_calls import CONVERT, PROVE, ConvertRequest, ProofRequest
from onnxgate_workers.pipelines import shelving, subjects
from onnxgate_workers.pipelines.attempt import Attempt
from onnxgate_workers.sandbox import Runaway

_NO_GOLDENS = "The model has no golden set, so nothing could prove an export. Upload goldens."


def export_version(attempt: Attempt, number: int) -> None:
    dossier, version = dossiers.dossier(attempt.registry, attempt.lease, number)
    proof = _failure(_NO_GOLDENS)
    files: Files = {}
    if dossier.goldens:
        with attempt.verifying(subjects.evidence(dossier, version)):
            source = subjects.subject_of(attempt, dossier, version)
            archive = attempt.call(CONVERT, ConvertRequest(files=source.files)).path
            files[archive_name(PYTORCH)] = Content.of(archive).extents
            proof = _prove(attempt, dossier, source, archive)

    metrics = version.metrics if dossier.policy.reads_metrics else None
    basis = dossier.basis.model_copy(update={"metrics": metrics})
    findings = Findings(basis=basis, checks=proof.checks, runtime=proof.runtime)
    file = shelving.shelve(attempt, files)[0][0] if verdict_of(proof.checks) == "passed" else None
    exports.record_export(attempt.registry, attempt.lease, number, PYTORCH, findings, file)


def _prove(attempt: Attempt, dossier: Dossier, source: Subject, archive: Path) -> GateResult:
    """In a fresh child, so that nothing left over from the conversion can help the archive."""
    baselines = dossier.baselines.items()
    request = ProofRequest(
        archive=archive,
        candidate=source,
        baselines={alias: subjects.subject_of(attempt, dossier, v) for alias, v in baselines},
        goldens=subjects.goldens_of(attempt, dossier),
        policy=dossier.policy,
    )
    try:
        return attempt.call(PROVE, request)
    except Runaway as runaway:
        return _failure(f"The export failed. {runaway.detail}")


def _failure(message: str) -> GateResult:
    return GateResult(checks=[CheckResult(name="regression", outcome="fail", message=message)])
