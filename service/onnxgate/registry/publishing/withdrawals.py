"""Withdraw a version, so that it is never served again."""

from sqlalchemy import select

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict, quoted
from onnxgate.domain.publishing import WithdrawRequest
from onnxgate.domain.versions import VersionView
from onnxgate.registry import events
from onnxgate.registry.catalog.lookup import (
    find_version,
    lock_model,
    versions_with_same_digest,
)
from onnxgate.registry.catalog.status import version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.publications import retry_pending_publications
from onnxgate.registry.publishing.rollbacks import roll_alias_back
from onnxgate.store.tables.publishing import Alias


def withdraw(
    registry: Registry, actor: Actor, name: str, ref: str, request: WithdrawRequest
) -> VersionView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        version = find_version(session, model, ref)
        at_version = select(Alias).where(
            Alias.model_id == model.id, Alias.version.in_(versions_with_same_digest(version))
        )
        serving = session.scalars(at_version).all()
        if serving and not request.rollback:
            raise Conflict(
                "version_is_served",
                f"Version {version.number} is served at {quoted(alias.name for alias in serving)}. "
                "Withdraw it with `rollback`, or publish another version first.",
            )
        if version.withdrawal_reason is None:
            version.withdrawal_reason = request.reason
            events.record(
                session,
                "version.withdrawn",
                actor.name,
                model,
                version.number,
                reason=request.reason,
            )
        for alias in serving:
            roll_alias_back(session, actor, model, alias)
        retry_pending_publications(session, model)
        return version_view(session, model, version)
