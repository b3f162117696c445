"""The stage that turns an upload into a version."""

from onnxgate.domain.files import FileView, version_digest
from onnxgate.domain.lineage import Identities
from onnxgate.domain.orders import Draft
from onnxgate.registry import dossiers, results
from onnxgate.registry.dossiers import Assignment
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.content import Content
from onnxgate_workers.pipelines import shelving
from onnxgate_workers.pipelines.attempt import Attempt


def take_upload(attempt: Attempt, assignment: Assignment) -> int:
    registry, lease, order = attempt.registry, attempt.lease, assignment.order
    assert order.upload is not None
    upload = attempt.uploaded(assignment.uploads[order.upload])
    intake = attempt.call(calls.INTAKE, calls.IntakeRequest(upload=upload))

    attempt.stage = "Storing the files"
    digests = {path: attempt.digest(extents) for path, extents in intake.files.items()}
    pieces = shelving.weight_pieces(intake.files, intake.weights)
    listing = [
        FileView(path=path, size=len(Content(intake.files[path])), sha256=digest.result())
        for path, digest in digests.items()
    ]
    origin = version_digest(listing)
    earlier = dossiers.version_with_origin(registry, lease, origin)
    if earlier and _is_intact(attempt, earlier):
        return results.record_upload(registry, lease, order, earlier, {})

    shared = shelving.share(attempt, intake.files, pieces)
    [files] = shelving.shelve(attempt, shared)
    described = attempt.call(
        calls.DESCRIBE, calls.DescribeRequest(files=attempt.local_files(files))
    )
    [artifacts] = shelving.shelve(attempt, described.artifacts)
    draft = Draft(
        origin=origin,
        files=files,
        artifacts=artifacts,
        signature=described.signature,
        summary=described.summary,
        identities=Identities.of_upload(described.signature),
    )
    places = shelving.piece_places(files, pieces)
    return results.record_upload(registry, lease, order, draft, places)


def _is_intact(attempt: Attempt, number: int) -> bool:
    version = dossiers.version_facts(attempt.registry, attempt.lease, number)
    return attempt.are_intact(version.files + version.artifacts)
