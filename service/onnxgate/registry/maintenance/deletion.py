"""Delete a version. Its row stays, and `gc` frees the bytes that only it used."""

from collections.abc import Iterator

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict, Reason, quoted
from onnxgate.domain.jobs import ACTIVE_STATES
from onnxgate.registry import events
from onnxgate.registry.catalog.lookup import SERVING, find_version, lock_model
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.publication_requests import retry_pending_publications
from onnxgate.registry.publishing.rollbacks import rollback_targets
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Export, Model, Version
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.publishing import Alias


def delete_version(registry: Registry, actor: Actor, name: str, number: int) -> None:
    with registry.write() as session:
        model = lock_model(session, actor, name, "admin")
        version = find_version(session, model, number)
        if reasons := list(_obstacles(session, model, number)):
            raise Conflict(
                "deletion_refused",
                f"Version {number} of `{name}` cannot be deleted. "
                + " ".join(reason.detail for reason in reasons),
                reasons,
            )
        _soft_delete(session, version)
        events.record(session, "version.deleted", actor.name, model, number, digest=version.digest)
        retry_pending_publications(session, model, number)


def _obstacles(session: Session, model: Model, number: int) -> Iterator[Reason]:
    for alias in session.scalars(select(Alias).where(Alias.model_id == model.id, SERVING)).all():
        if alias.version == number:
            yield Reason("version_is_served", f"`{alias.name}` serves it. Publish another there.")
        elif (
            target := next(rollback_targets(session, model, alias), None)
        ) and target.version == number:
            yield Reason(
                "rollback_target",
                f"`{alias.name}` would next roll back to it. Withdraw it first, to delete it.",
            )
    using_it = select(Job.key).where(
        Job.model_id == model.id,
        Job.state.in_(ACTIVE_STATES),
        (Job.source_version == number) | (Job.version == number),
    )
    if jobs := session.scalars(using_it).all():
        yield Reason(
            "version_in_use", f"Jobs are using it: {quoted(jobs)}. Wait for them, or cancel them."
        )


def _soft_delete(session: Session, version: Version) -> None:
    """The digest stays, so a withdrawal or a rejection still blocks a new upload of the bytes."""
    version.deleted_at, version.origin = now(), None
    version.extents, version.artifacts, version.reference_files = {}, [], None
    of_version = (Export.model_id == version.model_id) & (Export.version == version.number)
    session.execute(update(Export).where(of_version).values(file=None))
