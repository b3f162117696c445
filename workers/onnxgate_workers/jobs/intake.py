"""Store an upload's files as a version: the first stage of the job `upload`."""

from onnxgate.domain.assembly import WholeVersion
from onnxgate.domain.files import StoredFile, version_digest
from onnxgate.domain.job_kinds import UploadSpec
from onnxgate.domain.lineage import Identities
from onnxgate.domain.parts import choose_graph
from onnxgate.domain.versions import VersionDraft
from onnxgate.registry.jobs import results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.jobs import blob_writer
from onnxgate_workers.jobs.attempt import Attempt


def store_upload(attempt: Attempt, job: JobInputs[UploadSpec]) -> int:
    registry, lease, spec = attempt.registry, attempt.lease, job.spec
    upload = attempt.uploaded(job.uploads[spec.upload])
    intake = attempt.call(
        calls.INTAKE, calls.IntakeRequest(upload=upload, selection=spec.selection)
    )
    if spec.graph or spec.needs_graph:
        choose_graph([graph.name for graph in intake.graphs], spec.graph)
    if intake.left_out:
        results.record_outcome(registry, lease, None, {"left_out": intake.left_out})

    attempt.stage = "Storing the files"
    for extents in intake.files.values():
        attempt.digest(extents)  # in the background, while the chunks are hashed
    chunks = blob_writer.weight_chunks(intake.files, intake.weights)
    [listing] = blob_writer.unstored(attempt, intake.files | intake.companions)
    origin = version_digest(listing)
    if earlier := attempt.intact_version_with(origin):
        return results.record_upload(registry, lease, spec, earlier, {})

    drafts = {}
    for graph in intake.graphs if len(intake.graphs) > 1 else ():
        with attempt.on_graph(graph.name):
            if unchanged := attempt.intact_graph_with(version_digest(graph.own_files(listing))):
                drafts[graph.name] = unchanged
    new = [graph for graph in intake.graphs if graph.name not in drafts]
    paths = dict.fromkeys(g.path_of(file.path) for g in new for file in g.own_files(listing))
    chunks = [chunk for chunk in chunks if chunk.path in paths]
    shared = blob_writer.deduplicate(attempt, {path: intake.files[path] for path in paths}, chunks)
    [files] = blob_writer.store(attempt, shared)
    for graph in new:
        with attempt.on_graph(graph.name):
            drafts[graph.name] = _described(attempt, graph.own_files(files))

    whole = WholeVersion(
        graphs={graph.name: drafts[graph.name] for graph in intake.graphs},
        paths={graph.name: graph.path for graph in intake.graphs},
        # Each is a blob of its own, so every version that has it shares it.
        companions=[blob_writer.store_file(attempt, *each) for each in intake.companions.items()],
    )
    locations = blob_writer.chunk_locations(attempt, files, chunks)
    return results.record_upload(registry, lease, spec, whole.draft(origin), locations)


def _described(attempt: Attempt, files: list[StoredFile]) -> VersionDraft:
    described = attempt.call(
        calls.DESCRIBE, calls.DescribeRequest(files=attempt.local_files(files))
    )
    [artifacts] = blob_writer.store(attempt, described.artifacts)
    return VersionDraft(
        origin=version_digest(files),
        files=files,
        artifacts=artifacts,
        signature=described.signature,
        summary=described.summary,
        identities=Identities.of_upload(described.signature),
    )
