"""Record the versions that uploads and edits make."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.artifacts import with_kept_files
from onnxgate.domain.files import FileView, StoredFile, version_digest
from onnxgate.domain.job_kinds import Annotations, UploadSpec
from onnxgate.domain.recipes import steps_as_written
from onnxgate.domain.reports import (
    ReportDraft,
)
from onnxgate.domain.steps import Effect, effect_of
from onnxgate.domain.versions import VersionChanges, VersionDraft, inherited_metrics
from onnxgate.registry import events
from onnxgate.registry.catalog.annotations import annotate_for_job
from onnxgate.registry.catalog.graphs import extended_graphs
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs import uploads
from onnxgate.registry.jobs.leases import Lease, leased_transaction
from onnxgate.registry.jobs.results.reports import add_report
from onnxgate.store.database import upsert
from onnxgate.store.tables.catalog import Chunk, Model, Version
from onnxgate.store.tables.jobs import Job, Upload


def record_upload(
    registry: Registry,
    lease: Lease,
    spec: UploadSpec,
    upload: VersionDraft | int,
    chunks: Mapping[str, tuple[str, int]],
) -> int:
    """Record an upload's version: a new one, or the earlier one that has its files."""
    with leased_transaction(registry, lease) as (session, model, job):
        if isinstance(upload, VersionDraft):
            version = _version_for(session, model, job, upload, spec)
        else:
            version = session.get_one(Version, (model.id, upload))
        changes = spec.model_dump(include=set(Annotations.model_fields))
        annotate_for_job(session, job, model, version, VersionChanges(**changes))
        job.source_version = job.version = version.number
        uploads.discard(registry, session, Upload.key == spec.upload)
    _index_chunks(registry, chunks)
    return version.number


def record_edit(
    registry: Registry,
    lease: Lease,
    draft: VersionDraft,
    draft_report: ReportDraft,
    annotations: Annotations,
) -> None:
    with leased_transaction(registry, lease) as (session, model, job):
        version = _version_for(session, model, job, draft, annotations)
        add_report(session, model, job, version, draft_report)


def annotate_child(registry: Registry, lease: Lease, number: int, annotations: Annotations) -> None:
    """Annotate an edit that an earlier job made, as if this job had made it."""
    with leased_transaction(registry, lease) as (session, model, job):
        child = session.get_one(Version, (model.id, number))
        parent = session.get_one(Version, (model.id, child.parent))
        metrics = inherited_metrics(parent.metrics, Effect(child.effect))
        changes = VersionChanges(
            **annotations.model_dump(include={"description", "tags"}), metrics=metrics
        )
        annotate_for_job(session, job, model, child, changes)


def record_kept_files(
    registry: Registry, lease: Lease, number: int, files: list[StoredFile]
) -> None:
    """Keep a version's outputs, and the inputs of the newest findings against it."""
    with leased_transaction(registry, lease) as (session, model, _):
        version = session.get_one(Version, (model.id, number))
        if version.parts:
            files = [f.model_copy(update={"path": f"{lease.graph}/{f.path}"}) for f in files]
        if not version.deleted_at:
            version.artifacts = with_kept_files(version.artifacts, files)


def _version_for(
    session: Session, model: Model, job: Job, draft: VersionDraft, annotations: Annotations
) -> Version:
    """The version of the draft's origin: one that another job has made, or else a new one."""
    same = select(Version).where(Version.model_id == model.id, Version.origin == draft.origin)
    digest = version_digest(draft.files)
    extents = {file.path: file.extents for file in draft.files}
    if version := session.scalar(same):
        if version.digest == digest:  # these were just verified, so they repair a damaged copy
            version.extents, version.artifacts = extents, draft.artifacts
            return version
        version.origin = None  # a step that is not repeatable gave other bytes this time
        session.flush()

    model.last_version += 1
    version = Version(
        model_id=model.id,
        number=model.last_version,
        root=model.last_version,
        origin=draft.origin,
        digest=digest,
        graphs_digest=draft.graphs_digest,
        extends=extended_graphs(session, model, draft.parts),
        companions=draft.companions,
        parts=draft.parts,
        files=[
            FileView(path=file.path, size=file.size, sha256=file.sha256) for file in draft.files
        ],
        extents=extents,
        artifacts=draft.artifacts,
        signature=draft.signature,
        identities=draft.identities,
        summary=draft.summary,
        notes=draft.notes,
        author=job.author,
        description=annotations.description or "",
        tags=annotations.tags,
        metrics=annotations.metrics,
    )
    if draft.parent is not None:
        parent = session.get_one(Version, (model.id, draft.parent))
        version.parent, version.root = parent.number, parent.root
        version.reference_files = parent.reference_files
        version.steps, version.effect = steps_as_written(draft.steps), effect_of(draft.steps)
        version.metrics = inherited_metrics(parent.metrics, effect_of(draft.steps))
    session.add(version)
    session.flush()
    details = {"digest": digest, "parent": version.parent, "job": job.key}
    events.record(session, "version.created", job.author, model, version.number, **details)
    return version


def _index_chunks(registry: Registry, chunks: Mapping[str, tuple[str, int]]) -> None:
    if not chunks:
        return
    # Sorted, so that two uploads that share chunks take their locks in one order.
    rows = [{"sha256": key, "blob": at[0], "offset": at[1]} for key, at in sorted(chunks.items())]
    with registry.write() as session:
        insert = upsert(session, Chunk)
        moved = {"blob": insert.excluded.blob, "offset": insert.excluded.offset}
        session.execute(insert.on_conflict_do_update(index_elements=["sha256"], set_=moved), rows)
