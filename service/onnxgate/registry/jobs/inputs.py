"""What a worker reads about its job and its model."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from onnxgate.domain.baselines import (
    baseline_version,
    default_alias,
    shown_baselines,
    unknown_baselines,
)
from onnxgate.domain.errors import NotFound
from onnxgate.domain.files import StoredFile
from onnxgate.domain.gate_context import (
    ControlInfo,
    EarlierProbes,
    GateContext,
    GoldensInfo,
    ReferenceInfo,
    VersionInfo,
)
from onnxgate.domain.job_kinds import JOB_KINDS, JobSpec
from onnxgate.domain.policy import DEFAULT_BASELINE
from onnxgate.domain.probes import PROBES_CHECK
from onnxgate.domain.reports import ReportBasis
from onnxgate.domain.steps import Effect
from onnxgate.registry.catalog.chunks import chunk_locations
from onnxgate.registry.catalog.controls import controls_of
from onnxgate.registry.catalog.graphs import (
    current_goldens,
    find_graph,
    goldens_changed_since,
    graph_report,
)
from onnxgate.registry.catalog.lookup import ancestry, baseline_aliases, lineage_entries
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.catalog.reports import baselines_missed_by
from onnxgate.registry.catalog.status import version_status
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.leases import Lease
from onnxgate.registry.jobs.queues import require_same_route
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.jobs import Job, Upload

SpecT = TypeVar("SpecT", bound=JobSpec)


@dataclass(frozen=True)
class JobInputs(Generic[SpecT]):
    """A job's spec, and how far earlier attempts got with it."""

    spec: SpecT
    source_version: int | None
    """The version to work on. An upload has none until its files are stored."""
    goldens_done: bool
    uploads: dict[str, list[tuple[str, int]]]
    """The (storage key, size) parts of each upload that is not used up yet."""

    @property
    def source(self) -> int:
        assert self.source_version is not None
        return self.source_version


def job_inputs(registry: Registry, lease: Lease) -> JobInputs[JobSpec]:
    with registry.read() as session:
        job = session.scalars(select(Job).where(Job.key == lease.job).options(undefer("*"))).one()
        parts = select(Upload.key, Upload.parts).where(Upload.job_id == lease.job)
        return JobInputs(
            spec=JOB_KINDS[job.kind].spec.model_validate(job.spec),
            source_version=job.source_version,
            goldens_done="goldens" in job.result,
            uploads=dict(session.execute(parts).all()),
        )


def gate_context(registry: Registry, lease: Lease, number: int) -> tuple[GateContext, VersionInfo]:
    """A version, and what it and its edits are judged against."""
    with registry.read() as session:
        model = session.get_one(Model, lease.model_id)
        row = _row(session, model, number)
        if row.deleted_at:
            raise NotFound("version_not_found", f"Version {number} was deleted.")
        graph = find_graph(row, lease.graph)
        version, name = _version_info(session, graph), graph.graph_name
        policy = policy_of(session, model).for_graph(name, is_bare=graph is row)
        require_same_route(session, lease.job, policy.runtime)
        shown = shown_baselines(policy)
        aliases = baseline_aliases(session, model) if shown else {}
        job = session.scalars(select(Job).where(Job.key == lease.job)).one()
        is_recheck = job.kind == "check" and not job.spec.get("dry_run")
        rechecked = number if is_recheck else None
        alias = default_alias(aliases, job.publish_alias or job.spec.get("for_alias"), rechecked)
        numbers = {against: baseline_version(against, aliases, alias) for against in shown}
        compared = {against: numbers[against] for against in policy.baselines}
        baselines = {
            against: _version_info(session, baseline)
            for against, n in numbers.items()
            if n and (baseline := _row(session, model, n).graph(name))
        }
        roots = {info.lineage[0].root for info in (version, *baselines.values())}
        return GateContext(
            policy=policy,
            basis=ReportBasis(
                golden_revision=model.golden_revision,
                policy_revision=model.policy_revision,
                baselines=compared,
                baseline_alias=alias if DEFAULT_BASELINE in compared else None,
                references=row.reference_digests,
            ),
            goldens=_goldens_info(session, model, name, roots),
            baselines=baselines,
            unknown_baselines=unknown_baselines(policy, compared, aliases, rechecked),
            reference=_reference_info(session, model, graph),
            is_next_baseline=bool(job.publish_alias)
            and any(entry.metric_limits for entry in policy.tolerances.values()),
        ), version


def version_info(registry: Registry, lease: Lease, number: int) -> VersionInfo:
    with registry.read() as session:
        return _version_info(session, _graph(session, lease, number))


def controls(registry: Registry, lease: Lease, number: int) -> list[ControlInfo]:
    """The versions that the probes compare a version and its edits with."""
    with registry.read() as session:
        model = session.get_one(Model, lease.model_id)
        found = []
        graph = _graph(session, lease, number)
        for control in controls_of(session, model, graph):
            row = _row(session, model, control.number)
            version = _version_info(session, find_graph(row, graph.graph_name))
            goldens = _goldens_info(session, model, graph.graph_name, {version.lineage[0].root})
            names = goldens.names_for(version.lineage) if goldens else None
            found.append(
                ControlInfo(version=version, golden_names=names, same_values=control.same_values)
            )
        return found


def earlier_probes(registry: Registry, lease: Lease, number: int) -> EarlierProbes | None:
    """None if the version's newest report ran no probe."""
    with registry.read() as session:
        model = session.get_one(Model, lease.model_id)
        graph = _graph(session, lease, number)
        if (report := graph_report(session, graph)) is None:
            return None
        then = report.basis
        current = then.policy_revision == model.policy_revision and not goldens_changed_since(
            session, model, graph.graph_name, then.golden_revision
        )
        results = (each for each in report.checks if each.name == PROBES_CHECK and each.details)
        return next((EarlierProbes(result=each, current=current) for each in results), None)


def version_with_origin(registry: Registry, lease: Lease, origin: str) -> int | None:
    query = select(Version.number).where(Version.model_id == lease.model_id)
    row = registry.database.one(query.where(Version.origin == origin))
    return row[0] if row else None


def graph_names(registry: Registry, lease: Lease, number: int) -> list[str]:
    with registry.read() as session:
        return session.get_one(Version, (lease.model_id, number)).graph_names


def stored_files(registry: Registry, lease: Lease, number: int) -> list[StoredFile]:
    """All that is stored for a version, of every graph."""
    with registry.read() as session:
        version = _row(session, session.get_one(Model, lease.model_id), number)
        return [] if version.deleted_at else version.stored_files + version.artifacts


def needs_checking(registry: Registry, lease: Lease, number: int, *, force: bool) -> bool:
    """Whether the job must run the gate on a version.

    Without `force`, a current report that has not failed is reused, so its approvals stay valid.
    """
    with registry.read() as session:
        own = select(Report.id).where(Report.job_id == lease.job, Report.version == number)
        if session.scalar(own):
            return False
        model = session.get_one(Model, lease.model_id)
        version = session.get_one(Version, (model.id, number))
        status = version_status(session, model, version)
        usable = status.verdict == "passed" or status.report_open
        if force or status.changes or not usable:
            return True
        target = session.scalar(select(Job.publish_alias).where(Job.key == lease.job))
        return bool(baselines_missed_by(session, model, version, target))


def known_chunks(registry: Registry, digests: Collection[str]) -> dict[str, tuple[str, int]]:
    """The (blob, offset) of those chunks of tensors that are stored already."""
    with registry.read() as session:
        return chunk_locations(session, digests)


def _row(session: Session, model: Model, number: int) -> Version:
    return session.get_one(Version, (model.id, number), options=[undefer("*")])


def _graph(session: Session, lease: Lease, number: int) -> Version:
    return find_graph(_row(session, session.get_one(Model, lease.model_id), number), lease.graph)


def _version_info(session: Session, version: Version) -> VersionInfo:
    report = graph_report(session, version)
    return VersionInfo(
        number=version.number,
        digest=version.digest,
        files=[] if version.deleted_at else version.stored_files,
        artifacts=version.artifacts,
        lineage=lineage_entries(session, ancestry(version), version.graph_name)[::-1],
        effect=Effect(version.effect),
        ops=[step["op"] for step in version.steps],
        metrics=version.metrics,
        fingerprints=report.fingerprints if report else {},
    )


def _reference_info(session: Session, model: Model, version: Version) -> ReferenceInfo | None:
    name = version.graph_name
    if (file := (version.reference_files or {}).get(name)) is None:
        return None
    rows = session.execute(select(Version.effect, Version.parts).where(ancestry(version)))
    effects = {next((p.effect for p in parts if p.name == name), own) for own, parts in rows}
    return ReferenceInfo(
        file=file,
        holds=Effect.CHANGES not in effects,
        upload=_version_info(session, find_graph(_row(session, model, version.root), name)),
    )


def _goldens_info(
    session: Session, model: Model, graph: str, roots: set[int]
) -> GoldensInfo | None:
    if (goldens := current_goldens(session, model, graph)) is None:
        return None
    of_model = Version.model_id == model.id
    [owner] = lineage_entries(session, of_model & (Version.number == goldens.version), graph)
    # Only a version outside the owner's lineage is matched against its relatives.
    family = (
        []
        if roots == {owner.root}
        else lineage_entries(session, of_model & (Version.root == owner.root), graph)
    )
    return GoldensInfo(file=goldens.file, summary=goldens.summary, owner=owner, family=family)
