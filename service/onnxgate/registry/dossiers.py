"""What a worker reads about its job and its model."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from onnxgate.domain.errors import NotFound
from onnxgate.domain.orders import Dossier, GoldenFacts, Order, VersionFacts
from onnxgate.domain.steps import Effect
from onnxgate.domain.verdicts import Basis, baseline_version
from onnxgate.registry.context import Registry
from onnxgate.registry.leases import Lease
from onnxgate.registry.lookup import aliases_of, ancestry, members
from onnxgate.registry.policies import policy_of
from onnxgate.registry.standing import standing_of
from onnxgate.store.tables import Chunk, GoldenSet, Job, Model, Report, Upload, Version

_KEYS_A_QUERY = 500


@dataclass(frozen=True)
class Assignment:
    """A job's order, and how far earlier attempts got with it."""

    order: Order
    source_version: int | None
    goldens_done: bool
    uploads: dict[str, list[tuple[str, int]]]


def assignment(registry: Registry, lease: Lease) -> Assignment:
    with registry.read() as session:
        job = session.scalars(select(Job).where(Job.key == lease.job).options(undefer("*"))).one()
        parts = select(Upload.key, Upload.parts).where(Upload.job_id == lease.job)
        return Assignment(
            order=Order.model_validate(job.order),
            source_version=job.source_version,
            goldens_done="goldens" in job.result,
            uploads=dict(session.execute(parts).all()),
        )


def dossier(registry: Registry, lease: Lease, number: int) -> tuple[Dossier, VersionFacts]:
    """A version, and what it and its edits are judged against."""
    with registry.read() as session:
        model = session.get_one(Model, lease.model_id)
        version = _facts(session, model, number)
        if not version.files:
            raise NotFound("version_not_found", f"Version {number} was deleted.")
        policy = policy_of(session, model)
        aliases = aliases_of(session, model) if policy.baselines else {}
        compared = {against: baseline_version(against, aliases) for against in policy.baselines}
        baselines = {against: _facts(session, model, n) for against, n in compared.items() if n}
        roots = {facts.line[0].root for facts in (version, *baselines.values())}
        return Dossier(
            policy=policy,
            basis=Basis(
                golden_revision=model.golden_revision,
                policy_revision=model.policy_revision,
                baselines=compared,
            ),
            goldens=_golden_facts(session, model, roots),
            baselines=baselines,
        ), version


def version_facts(registry: Registry, lease: Lease, number: int) -> VersionFacts:
    with registry.read() as session:
        return _facts(session, session.get_one(Model, lease.model_id), number)


def version_with_origin(registry: Registry, lease: Lease, origin: str) -> int | None:
    query = select(Version.number).where(Version.model_id == lease.model_id)
    row = registry.database.one(query.where(Version.origin == origin))
    return row[0] if row else None


def needs_checking(registry: Registry, lease: Lease, number: int) -> bool:
    """Whether the job must run the gate on a version.

    Repeating a push reuses a current report that has not failed, so its approvals do not lapse.
    """
    with registry.read() as session:
        own = select(Report.id).where(Report.job_id == lease.job, Report.version == number)
        if session.scalar(own):
            return False
        model = session.get_one(Model, lease.model_id)
        standing = standing_of(session, model, session.get_one(Version, (model.id, number)))
        sound = standing.verdict == "passed" or standing.report_open
        return lease.kind == "check" or bool(standing.changes) or not sound


def known_chunks(registry: Registry, digests: Collection[str]) -> dict[str, tuple[str, int]]:
    """The (blob, offset) of those pieces of tensors that are stored already."""
    found = {}
    pending = iter(digests)
    with registry.read() as session:
        while batch := list(islice(pending, _KEYS_A_QUERY)):
            for chunk in session.scalars(select(Chunk).where(Chunk.sha256.in_(batch))):
                found[chunk.sha256] = (chunk.blob, chunk.offset)
    return found


def _facts(session: Session, model: Model, number: int) -> VersionFacts:
    version = session.get_one(Version, (model.id, number), options=[undefer("*")])
    fingerprints = select(Report.fingerprints).where(Report.id == version.report_id)
    return VersionFacts(
        number=number,
        digest=version.digest,
        files=[] if version.deleted_at else version.stored_files,
        artifacts=version.artifacts,
        line=members(session, ancestry(version))[::-1],
        effect=Effect(version.effect),
        metrics=version.metrics,
        fingerprints=session.scalar(fingerprints) or {},
    )


def _golden_facts(session: Session, model: Model, roots: set[int]) -> GoldenFacts | None:
    if model.golden_revision is None:
        return None
    goldens = session.get_one(GoldenSet, (model.id, model.golden_revision))
    of_model = Version.model_id == model.id
    [owner] = members(session, of_model & (Version.number == goldens.version))
    # Only a version outside the owner's lineage is matched against its relatives.
    family = (
        [] if roots == {owner.root} else members(session, of_model & (Version.root == owner.root))
    )
    return GoldenFacts(file=goldens.file, summary=goldens.summary, owner=owner, family=family)
