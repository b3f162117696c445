"""The job `upload`: store a model as a version, then add its goldens, check it and edit it."""

from contextlib import suppress

from onnxgate.domain.errors import Problem
from onnxgate.domain.files import FileView, version_digest
from onnxgate.domain.job_kinds import EditSpec, UploadSpec
from onnxgate.domain.lineage import Identities
from onnxgate.domain.versions import VersionDraft
from onnxgate.registry.jobs import results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.content import Content
from onnxgate_workers.jobs import blob_writer
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.check import check_version
from onnxgate_workers.jobs.edit import edit_version
from onnxgate_workers.jobs.goldens import add_goldens
from onnxgate_workers.jobs.reference import add_reference
from onnxgate_workers.sandbox import SandboxFailure


def run_upload_job(attempt: Attempt, job: JobInputs[UploadSpec]) -> None:
    spec = job.spec
    number = job.source_version or _store_upload(attempt, job)
    try:
        add_reference(attempt, job, number)
        if spec.goldens:
            add_goldens(attempt, job, number, spec.goldens, spec.steps)
    except Problem:
        with suppress(SandboxFailure):  # the version stays, so it still gets a report
            check_version(attempt, number)
        raise
    if not spec.steps:
        check_version(attempt, number)
        return
    with suppress(SandboxFailure):  # the steps may repair the model
        check_version(attempt, number)
    edit_version(attempt, number, EditSpec(steps=spec.steps), annotations=spec)


def _store_upload(attempt: Attempt, job: JobInputs[UploadSpec]) -> int:
    registry, lease, spec = attempt.registry, attempt.lease, job.spec
    upload = attempt.uploaded(job.uploads[spec.upload])
    intake = attempt.call(calls.INTAKE, calls.IntakeRequest(upload=upload))

    attempt.stage = "Storing the files"
    digests = {path: attempt.digest(extents) for path, extents in intake.files.items()}
    chunks = blob_writer.weight_chunks(intake.files, intake.weights)
    listing = [
        FileView(path=path, size=len(Content(intake.files[path])), sha256=digest.result())
        for path, digest in digests.items()
    ]
    origin = version_digest(listing)
    if earlier := attempt.intact_version_with(origin):
        return results.record_upload(registry, lease, spec, earlier, {})

    shared = blob_writer.deduplicate(attempt, intake.files, chunks)
    [files] = blob_writer.store(attempt, shared)
    described = attempt.call(
        calls.DESCRIBE, calls.DescribeRequest(files=attempt.local_files(files))
    )
    [artifacts] = blob_writer.store(attempt, described.artifacts)
    draft = VersionDraft(
        origin=origin,
        files=files,
        artifacts=artifacts,
        signature=described.signature,
        summary=described.summary,
        identities=Identities.of_upload(described.signature),
    )
    locations = blob_writer.chunk_locations(attempt, files, chunks)
    return results.record_upload(registry, lease, spec, draft, locations)
