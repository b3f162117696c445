"""What a worker writes. Each is one fenced transaction, which a later attempt can repeat."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from onnxgate.domain.artifacts import with_probe_files
from onnxgate.domain.auth import Actor
from onnxgate.domain.explanation import with_explain_command
from onnxgate.domain.files import FileView, StoredFile, version_digest
from onnxgate.domain.goldens import GoldensDraft, GoldenSummary, joint_outcome
from onnxgate.domain.job_kinds import Annotations, GoldensSource, UploadSpec
from onnxgate.domain.parts import LONE_GRAPH
from onnxgate.domain.probes import with_golden_advice
from onnxgate.domain.recipes import steps_as_written
from onnxgate.domain.reports import (
    DRY_RUN_REPORT,
    CheckResult,
    DryRunReport,
    ReportDraft,
    Verdict,
    verdict_of,
)
from onnxgate.domain.steps import Effect, effect_of
from onnxgate.domain.versions import VersionChanges, VersionDraft, inherited_metrics
from onnxgate.registry import events
from onnxgate.registry.catalog.annotations import annotate_for_job
from onnxgate.registry.catalog.exports import export_view
from onnxgate.registry.catalog.graphs import current_goldens, extended_graphs
from onnxgate.registry.catalog.policies import policy_of, require_may_change_gate
from onnxgate.registry.catalog.reference_outputs import set_reference
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs import lifecycle, uploads
from onnxgate.registry.jobs.leases import Lease, leased_transaction
from onnxgate.registry.webhooks import check_services
from onnxgate.store.database import upsert
from onnxgate.store.tables.catalog import Chunk, Export, GoldenSet, Model, Report, Version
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
        _add_report(session, model, job, version, draft_report)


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


def record_report(registry: Registry, lease: Lease, number: int, draft_report: ReportDraft) -> None:
    with leased_transaction(registry, lease) as (session, model, job):
        _add_report(session, model, job, session.get_one(Version, (model.id, number)), draft_report)


def record_dry_run(
    registry: Registry, lease: Lease, number: int, draft_report: ReportDraft
) -> None:
    """As `record_report`, but only the job keeps the report, and no check service is asked."""
    with leased_transaction(registry, lease) as (session, model, job):
        hooks = policy_of(session, model, draft_report.basis.policy_revision).hooks
        skips = [
            CheckResult(name=hook.check_name, outcome="skip", message="Not asked in a dry run.")
            for hook in hooks
            if hook.http
        ]
        report = DryRunReport(checks=draft_report.checks + skips, runtime=draft_report.runtime)
        job.verdict = verdict_of(report.checks)
        job.result = {DRY_RUN_REPORT: report.model_dump(mode="json")}


def record_probe_files(
    registry: Registry, lease: Lease, number: int, files: list[StoredFile]
) -> None:
    """Keep a control's outputs, and the inputs of the newest findings against it."""
    with leased_transaction(registry, lease) as (session, model, _):
        version = session.get_one(Version, (model.id, number))
        if version.parts:
            files = [f.model_copy(update={"path": f"{lease.graph}/{f.path}"}) for f in files]
        if not version.deleted_at:
            version.artifacts = with_probe_files(version.artifacts, files)


def reuse_report(registry: Registry, lease: Lease, number: int) -> None:
    """Make a version and its newest report the job's result."""
    with leased_transaction(registry, lease) as (session, model, job):
        version = session.get_one(Version, (model.id, number))
        _set_job_result(job, session.get_one(Report, version.report_id))


def record_outcome(
    registry: Registry, lease: Lease, verdict: Verdict | None, result: Mapping[str, Any]
) -> None:
    """Record a result that is not a version."""
    with leased_transaction(registry, lease) as (_, _, job):
        job.verdict, job.result = verdict, job.result | dict(result)


def record_notes(registry: Registry, lease: Lease, notes: list[str]) -> None:
    """Add to what the job's steps have said."""
    with leased_transaction(registry, lease) as (_, _, job):
        job.result = job.result | {"notes": [*dict.fromkeys(job.result.get("notes", []) + notes)]}


def clear_job_version(registry: Registry, lease: Lease) -> None:
    """Record that the job did not produce the version that it was asked for."""
    with leased_transaction(registry, lease) as (_, _, job):
        job.version = job.verdict = job.report_id = None


def record_goldens(
    registry: Registry,
    lease: Lease,
    source: GoldensSource,
    *,
    after: int | None,
    drafts: Mapping[str, GoldensDraft],
) -> bool:
    """Add a revision for each graph that has a file. False if the goldens are no longer `after`."""
    with leased_transaction(registry, lease) as (session, model, job):
        if model.golden_revision != after:
            return False
        outcomes = {
            graph: _add_goldens(session, model, job, source, graph, draft)
            for graph, draft in drafts.items()
        }
        outcome = outcomes.get(LONE_GRAPH) if len(outcomes) == 1 else None
        job.result = job.result | {"goldens": outcome or joint_outcome(outcomes)}
        uploads.discard(registry, session, Upload.key == source.upload)
        return True


def _add_goldens(
    session: Session, model: Model, job: Job, source: GoldensSource, graph: str, draft: GoldensDraft
) -> dict[str, Any]:
    outcome = {"cases": draft.summary.cases, "moved": draft.moved}
    if draft.file:
        require_may_change_gate(session, Actor(job.author, job.author_role), model, "goldens")
        revision = model.golden_revision = (model.golden_revision or 0) + 1
        session.add(
            GoldenSet(
                model_id=model.id,
                revision=revision,
                version=job.source_version,
                graph=graph,
                file=draft.file,
                summary=draft.summary,
                author=job.author,
            )
        )
        named = {} if graph == LONE_GRAPH else {"graph": graph}
        details = {"revision": revision, **outcome, "mode": source.mode, **named}
        events.record(session, "goldens.changed", job.author, model, job.version, **details)
    current = current_goldens(session, model, graph)
    extra = {"changed": draft.file is not None, "notes": draft.summary.notes}
    return {"revision": current.revision if current else None} | outcome | extra


def record_reference(
    registry: Registry,
    lease: Lease,
    upload: str,
    number: int,
    by_graph: Mapping[str, tuple[StoredFile, GoldenSummary]],
) -> None:
    with leased_transaction(registry, lease) as (session, model, job):
        actor = Actor(job.author, job.author_role)
        version = session.get_one(Version, (model.id, number))
        changed = [
            set_reference(session, actor, model, version, graph, file)
            for graph, (file, _) in by_graph.items()
        ]
        summaries = [summary for _, summary in by_graph.values()]
        outcome = {
            "cases": sum(summary.cases for summary in summaries),
            "changed": any(changed),
            "notes": [note for summary in summaries for note in summary.notes],
        }
        job.result = job.result | {"reference": outcome}
        uploads.discard(registry, session, Upload.key == upload)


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


def _add_report(
    session: Session, model: Model, job: Job, version: Version, draft_report: ReportDraft
) -> None:
    if version.number > 1:  # the first has nothing to be compared with
        checks = [with_golden_advice(check, model.name) for check in draft_report.checks]
        checks = with_explain_command(checks, f"{model.name}:{version.number}")
        draft_report = draft_report.model_copy(update={"checks": checks})
    report = Report(
        model_id=model.id,
        version=version.number,
        job_id=job.key,
        digest=version.digest,
        **{
            key: value
            for key, value in draft_report
            if key not in ("runtime_signature", "kept_from")
        },
    )
    session.add(report)
    session.flush()
    version.report_id = report.id
    if draft_report.runtime_signature:
        version.runtime_signature = draft_report.runtime_signature
    loaded = {name: each.runtime_signature for name, each in draft_report.graphs.items()}
    version.parts = [
        part.model_copy(
            update={"runtime_signature": loaded.get(part.name) or part.runtime_signature}
        )
        for part in version.parts
    ]

    revision = draft_report.basis.policy_revision
    hooks = policy_of(session, model, revision).hooks if revision else []
    services = [hook for hook in hooks if hook.http]
    if services and verdict_of(draft_report.checks) == "passed":
        check_services.queue_requests(session, model, report, services)
    else:
        reason = "Not asked, because the version is already blocked."
        skips = [CheckResult(name=h.check_name, outcome="skip", message=reason) for h in services]
        lifecycle.complete_report(session, model, report, skips)
    _set_job_result(job, report)


def _set_job_result(job: Job, report: Report) -> None:
    job.version, job.report_id, job.verdict = report.version, report.id, report.verdict


def _index_chunks(registry: Registry, chunks: Mapping[str, tuple[str, int]]) -> None:
    if not chunks:
        return
    # Sorted, so that two uploads that share chunks take their locks in one order.
    rows = [{"sha256": key, "blob": at[0], "offset": at[1]} for key, at in sorted(chunks.items())]
    with registry.write() as session:
        insert = upsert(session, Chunk)
        moved = {"blob": insert.excluded.blob, "offset": insert.excluded.offset}
        session.execute(insert.on_conflict_do_update(index_elements=["sha256"], set_=moved), rows)


def record_export(
    registry: Registry,
    lease: Lease,
    number: int,
    export_format: str,
    draft_report: ReportDraft,
    file: StoredFile | None,
) -> None:
    with leased_transaction(registry, lease) as (session, model, job):
        if session.scalar(select(exists().where(Export.job_id == job.key))):
            return  # an earlier attempt got this far
        export = Export(
            model_id=model.id,
            version=number,
            job_id=job.key,
            graph=lease.graph or LONE_GRAPH,
            format=export_format,
            basis=draft_report.basis,
            verdict=verdict_of(draft_report.checks),
            checks=draft_report.checks,
            runtime=draft_report.runtime,
            file=file,
        )
        session.add(export)
        session.flush()
        job.verdict = export.verdict
        job.result = job.result | {
            "export": export_view(session, model, export).model_dump(mode="json")
        }
        details = {"format": export_format, "job": job.key}
        events.record(session, f"export.{export.verdict}", job.author, model, number, **details)
