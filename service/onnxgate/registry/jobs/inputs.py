"""What a worker reads about its job and its model."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from onnxgate.domain.errors import NotFound
from onnxgate.domain.gate_context import (
    ControlInfo,
    EarlierProbes,
    GateContext,
    GoldensInfo,
    ReferenceInfo,
    VersionInfo,
)
from onnxgate.domain.job_kinds import JOB_KINDS, JobSpec
from onnxgate.domain.parts import LONE_GRAPH
from onnxgate.domain.probes import PROBES_CHECK
from onnxgate.domain.reports import ReportBasis, baseline_version
from onnxgate.domain.steps import Effect
from onnxgate.registry.catalog.controls import controls_of
from onnxgate.registry.catalog.lookup import ancestry, baseline_aliases, lineage_entries
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.catalog.status import version_status
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.leases import Lease
from onnxgate.registry.jobs.queues import require_same_route
from onnxgate.store.tables.catalog import Chunk, GoldenSet, Model, Report, Version
from onnxgate.store.tables.jobs import Job, Upload

SpecT = TypeVar("SpecT", bound=JobSpec)

_KEYS_PER_QUERY = 500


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
        version = _version_info(session, model, number)
        if not version.files:
            raise NotFound("version_not_found", f"Version {number} was deleted.")
        policy = policy_of(session, model)
        aliases = baseline_aliases(session, model) if policy.baselines else {}
        require_same_route(session, lease.job, policy.runtime)
        compared = {against: baseline_version(against, aliases) for against in policy.baselines}
        baselines = {
            against: _version_info(session, model, n) for against, n in compared.items() if n
        }
        roots = {info.lineage[0].root for info in (version, *baselines.values())}
        return GateContext(
            policy=policy,
            basis=ReportBasis(
                golden_revision=model.golden_revision,
                policy_revision=model.policy_revision,
                baselines=compared,
                references=session.get_one(Version, (model.id, number)).reference_digests,
            ),
            goldens=_goldens_info(session, model, roots),
            baselines=baselines,
            reference=_reference_info(session, model, number),
        ), version


def version_info(registry: Registry, lease: Lease, number: int) -> VersionInfo:
    with registry.read() as session:
        return _version_info(session, session.get_one(Model, lease.model_id), number)


def controls(registry: Registry, lease: Lease, number: int) -> list[ControlInfo]:
    """The versions that the probes compare a version and its edits with."""
    with registry.read() as session:
        model = session.get_one(Model, lease.model_id)
        found = []
        for control in controls_of(session, model, session.get_one(Version, (model.id, number))):
            version = _version_info(session, model, control.number)
            goldens = _goldens_info(session, model, {version.lineage[0].root})
            names = goldens.names_for(version.lineage) if goldens else None
            found.append(
                ControlInfo(version=version, golden_names=names, same_values=control.same_values)
            )
        return found


def earlier_probes(registry: Registry, lease: Lease, number: int) -> EarlierProbes | None:
    """None if the version's newest report ran no probe."""
    with registry.read() as session:
        model = session.get_one(Model, lease.model_id)
        report_id = session.get_one(Version, (model.id, number)).report_id
        if report_id is None:
            return None
        report = session.get_one(Report, report_id)
        then = report.basis.golden_revision, report.basis.policy_revision
        current = then == (model.golden_revision, model.policy_revision)
        results = (each for each in report.checks if each.name == PROBES_CHECK and each.details)
        return next((EarlierProbes(result=each, current=current) for each in results), None)


def version_with_origin(registry: Registry, lease: Lease, origin: str) -> int | None:
    query = select(Version.number).where(Version.model_id == lease.model_id)
    row = registry.database.one(query.where(Version.origin == origin))
    return row[0] if row else None


def needs_checking(registry: Registry, lease: Lease, number: int, *, force: bool) -> bool:
    """Whether the job must run the gate on a version.

    Without `force`, a current report that has not failed is reused, so its approvals stay valid.
    """
    with registry.read() as session:
        own = select(Report.id).where(Report.job_id == lease.job, Report.version == number)
        if session.scalar(own):
            return False
        model = session.get_one(Model, lease.model_id)
        status = version_status(session, model, session.get_one(Version, (model.id, number)))
        usable = status.verdict == "passed" or status.report_open
        return force or bool(status.changes) or not usable


def known_chunks(registry: Registry, digests: Collection[str]) -> dict[str, tuple[str, int]]:
    """The (blob, offset) of those chunks of tensors that are stored already."""
    found = {}
    pending = iter(digests)
    with registry.read() as session:
        while batch := list(islice(pending, _KEYS_PER_QUERY)):
            for chunk in session.scalars(select(Chunk).where(Chunk.sha256.in_(batch))):
                found[chunk.sha256] = (chunk.blob, chunk.offset)
    return found


def _version_info(session: Session, model: Model, number: int) -> VersionInfo:
    version = session.get_one(Version, (model.id, number), options=[undefer("*")])
    fingerprints = select(Report.fingerprints).where(Report.id == version.report_id)
    return VersionInfo(
        number=number,
        digest=version.digest,
        files=[] if version.deleted_at else version.stored_files,
        artifacts=version.artifacts,
        lineage=lineage_entries(session, ancestry(version))[::-1],
        effect=Effect(version.effect),
        ops=[step["op"] for step in version.steps],
        metrics=version.metrics,
        fingerprints=session.scalar(fingerprints) or {},
    )


def _reference_info(session: Session, model: Model, number: int) -> ReferenceInfo | None:
    version = session.get_one(Version, (model.id, number))
    if (file := (version.reference_files or {}).get(LONE_GRAPH)) is None:
        return None
    effects = session.scalars(select(Version.effect).where(ancestry(version)))
    return ReferenceInfo(
        file=file,
        holds=Effect.CHANGES not in set(effects),
        upload=_version_info(session, model, version.root),
    )


def _goldens_info(session: Session, model: Model, roots: set[int]) -> GoldensInfo | None:
    if model.golden_revision is None:
        return None
    goldens = session.get_one(GoldenSet, (model.id, model.golden_revision))
    of_model = Version.model_id == model.id
    [owner] = lineage_entries(session, of_model & (Version.number == goldens.version))
    # Only a version outside the owner's lineage is matched against its relatives.
    family = (
        []
        if roots == {owner.root}
        else lineage_entries(session, of_model & (Version.root == owner.root))
    )
    return GoldensInfo(file=goldens.file, summary=goldens.summary, owner=owner, family=family)
