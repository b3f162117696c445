"""Delete versions and models. Their rows stay, and `gc` frees the bytes that only they used."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from sqlalchemy import Select, delete, select, update
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.baselines import baseline_version
from onnxgate.domain.deletion import Cleanup, CleanupRequest, KeptVersion
from onnxgate.domain.errors import Conflict, Reason
from onnxgate.domain.jobs import ACTIVE_STATES
from onnxgate.registry import events
from onnxgate.registry.catalog.controls import versions_used_as_controls
from onnxgate.registry.catalog.lookup import baseline_aliases, find_version, lock_model
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.publication_requests import (
    open_requests,
    retry_pending_publications,
)
from onnxgate.registry.publishing.rollbacks import rollback_targets
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Export, GoldenSet, Model, Version
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.publishing import Alias, AliasMove

#: A version's number, and why it must stay.
_Needed = Iterator[tuple[int, Reason]]


def delete_version(registry: Registry, actor: Actor, name: str, number: int) -> None:
    with registry.write() as session:
        model = lock_model(session, actor, name, "admin")
        version = find_version(session, model, number)
        needed = chain(
            _served(session, model), _in_use(session, model), _next_needed(session, model)
        )
        _refuse(f"Version {number} of `{name}`", [why for n, why in needed if n == number])
        _delete_versions(session, actor, model, [version])


def delete_unpublished(
    registry: Registry, actor: Actor, name: str, request: CleanupRequest
) -> Cleanup:
    with registry.write() as session:
        model = lock_model(session, actor, name, "admin")
        reasons: dict[int, Reason] = {}
        for find in (_served, _in_use, _next_needed, _still_useful):
            for number, reason in find(session, model):
                reasons.setdefault(number, reason)
        old = session.scalars(
            _versions(model).where(Version.created_at < now() - request.age)
        ).all()
        unneeded = [version for version in old if version.number not in reasons]
        if not request.dry_run:
            _delete_versions(session, actor, model, unneeded)
        return Cleanup(
            model=name,
            dry_run=request.dry_run,
            deleted=[version.number for version in unneeded],
            kept=[
                KeptVersion(version=version.number, code=why.code, detail=why.detail)
                for version in old
                if (why := reasons.get(version.number))
            ],
        )


def delete_model(registry: Registry, actor: Actor, name: str) -> None:
    """The name keeps its withdrawals, rejections and version counter."""
    with registry.write() as session:
        model = lock_model(session, actor, name, "admin")
        served = [
            Reason(reason.code, f"Version {number}: {reason.detail}")
            for number, reason in _served(session, model)
        ]
        running = [_used_by(job) for job in _active_jobs(session, model)]
        _refuse(f"`{name}`", served + running)
        versions = session.scalars(_versions(model)).all()
        _delete_versions(session, actor, model, versions)
        goldens = select(GoldenSet).filter_by(model_id=model.id).order_by(GoldenSet.revision)
        details = {
            "versions": len(versions),
            "goldens": [each.file.sha256 for each in session.scalars(goldens)],
            "previous": {"description": model.description, "tags": model.tags},
        }
        events.record(session, "model.deleted", actor.name, model, **details)
        for table in (Alias, AliasMove, GoldenSet):
            session.execute(delete(table).filter_by(model_id=model.id))
        model.deleted_at, model.golden_revision, model.description, model.tags = now(), None, "", {}


def _refuse(subject: str, reasons: Sequence[Reason]) -> None:
    if reasons:
        details = " ".join(reason.detail for reason in reasons)
        raise Conflict("deletion_refused", f"{subject} cannot be deleted. {details}", reasons)


def _served(session: Session, model: Model) -> _Needed:
    for alias in _aliases(session, model):
        if not alias.unpublished_at:
            fix = "Publish another version there, or unpublish it."
            yield alias.version, Reason("version_is_served", f"`{alias.name}` serves it. {fix}")


def _in_use(session: Session, model: Model) -> _Needed:
    for job in _active_jobs(session, model):
        yield from ((n, _used_by(job)) for n in {job.source_version, job.version} if n)


def _next_needed(session: Session, model: Model) -> _Needed:
    """What the next rollback or the next check depends on."""
    rules, last = policy_of(session, model).baselines, baseline_aliases(session, model)
    for alias in _aliases(session, model):
        if not alias.unpublished_at:
            detail = f"`{alias.name}` would next roll back to it. Withdraw it first, to delete it."
            targets = islice(rollback_targets(session, model, alias), 1)
            yield from ((move.version, Reason("rollback_target", detail)) for move in targets)
        elif alias.version in (baseline_version(against, last, alias.name) for against in rules):
            detail = f"It is the last version of `{alias.name}`, which the policy compares with."
            yield alias.version, Reason("baseline", detail)


def _still_useful(session: Session, model: Model) -> _Needed:
    """What an admin may delete by its number, but not by its age."""
    for job in open_requests(session, model):
        detail = f"It awaits approval for `{job.publish_alias}`."
        yield job.version or 0, Reason("awaiting_approval", detail)
    for alias in _aliases(session, model):
        reachable = Reason("rollback_target", f"Rollbacks of `{alias.name}` can reach it.")
        yield alias.version, reachable
        yield from ((move.version, reachable) for move in rollback_targets(session, model, alias))
    for number in versions_used_as_controls(session, model):
        yield number, Reason("control", "The probes compare new versions with it.")


def _used_by(job: Job) -> Reason:
    return Reason("version_in_use", f"Job `{job.key}` is using it. Wait for the job, or cancel it.")


def _versions(model: Model) -> Select[Version]:
    return select(Version).filter_by(model_id=model.id, deleted_at=None).order_by(Version.number)


def _aliases(session: Session, model: Model) -> Sequence[Alias]:
    return session.scalars(select(Alias).filter_by(model_id=model.id).order_by(Alias.name)).all()


def _active_jobs(session: Session, model: Model) -> Sequence[Job]:
    active = select(Job).where(Job.model_id == model.id, Job.state.in_(ACTIVE_STATES))
    return session.scalars(active.order_by(Job.id)).all()


def _delete_versions(
    session: Session, actor: Actor, model: Model, versions: Iterable[Version]
) -> None:
    """The digest stays, so a withdrawal or a rejection still blocks a new upload of the bytes."""
    for version in versions:
        version.deleted_at, version.origin = now(), None
        version.extents, version.artifacts, version.reference_files = {}, [], None
        details = {"digest": version.digest}
        events.record(session, "version.deleted", actor.name, model, version.number, **details)
    deleted = select(Version.number).where(
        Version.model_id == model.id, Version.deleted_at.is_not(None)
    )
    exports = update(Export).where(Export.model_id == model.id, Export.version.in_(deleted))
    session.execute(exports.values(file=None))
    retry_pending_publications(session, model)
