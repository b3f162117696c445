"""The stage that turns an upload into a version."""

from onnxgate.domain.files import FileView, version_digest
from onnxgate.domain.lineage import Identities
from onnxgate.domain.versions import VersionDraft
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.content import Content
from onnxgate_workers.jobs import blob_writer
from onnxgate_workers.jobs.attempt import Attempt


def store_upload(attempt: Attempt, assignment: JobInputs) -> int:
    registry, lease, order = attempt.registry, attempt.lease, assignment.order
    assert order.upload is not None
    upload = attempt.uploaded(assignment.uploads[order.upload])
    intake = attempt.call(calls.INTAKE, calls.IntakeRequest(upload=upload))

    attempt.stage = "Storing the files"
    digests = {path: attempt.digest(extents) for path, extents in intake.files.items()}
    chunks = blob_writer.weight_chunks(intake.files, intake.weights)
    listing = [
        FileView(path=path, size=len(Content(intake.files[path])), sha256=digest.result())
        for path, digest in digests.items()
    ]
    origin = version_digest(listing)
    earlier = inputs.version_with_origin(registry, lease, origin)
    if earlier and _is_intact(attempt, earlier):
        return results.record_upload(registry, lease, order, earlier, {})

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
    return results.record_upload(registry, lease, order, draft, locations)


def _is_intact(attempt: Attempt, number: int) -> bool:
    version = inputs.version_info(attempt.registry, attempt.lease, number)
    return attempt.are_intact(version.files + version.artifacts)
