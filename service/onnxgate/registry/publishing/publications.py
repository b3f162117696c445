"""Publish a version, or unpublish an alias. Each is one transaction."""

from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.base import alias_name
from onnxgate.domain.errors import Conflict
from onnxgate.domain.publishing import AliasMoveView, PublishRequest, UnpublishRequest
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.lookup import find_alias, find_model, find_version, lock_model
from onnxgate.registry.catalog.lookup_tables import record_missing_tables
from onnxgate.registry.catalog.status import version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.alias_update import AliasUpdate
from onnxgate.registry.publishing.aliases import move_alias, move_view, unexpected_version
from onnxgate.registry.publishing.publication_requests import retry_pending_publications
from onnxgate.store.tables.catalog import Model
from onnxgate.store.tables.publishing import Alias, AliasMove


def publish(
    registry: Registry, actor: Actor, name: str, alias: str, request: PublishRequest
) -> VersionView:
    actor.require("writer", name)
    with registry.read() as session:
        model = find_model(session, actor, name)
        model_id, number = model.id, find_version(session, model, request.version).number
    record_missing_tables(registry, model_id, number)
    with registry.write() as session:
        model = lock_model(session, actor, name)
        version = find_version(session, model, request.version)
        update = AliasUpdate(session, model, version, alias_name(alias), request.allow_breaking)
        reasons = unexpected_version(alias, update.alias, request.expected_version)
        reasons += update.obstacles(actor)
        if reasons:
            raise Conflict(
                "publication_refused",
                f"Version {version.number} of `{name}` cannot be published at `{alias}`. "
                + " ".join(reason.detail for reason in reasons),
                reasons,
            )
        update.move(actor.name)
        retry_pending_publications(session, model)
        return version_view(session, model, version)


def unpublish(
    registry: Registry, actor: Actor, name: str, alias_name: str, request: UnpublishRequest
) -> AliasMoveView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        alias = find_alias(session, model, alias_name)
        if reasons := unexpected_version(alias_name, alias, request.expected_version):
            raise Conflict("unpublish_refused", reasons[0].detail, reasons)
        move = unpublish_alias(session, actor, model, alias)
        retry_pending_publications(session, model)
        return move_view(move)


def unpublish_alias(session: Session, actor: Actor, model: Model, alias: Alias) -> AliasMove:
    last = session.get_one(AliasMove, alias.move_id)
    move = AliasMove(
        alias=alias.name,
        kind="unpublish",
        version=last.version,
        fallback_id=last.fallback_id,
        report_id=last.report_id,
        breaking_changes=[],
        actor=actor.name,
    )
    move_alias(session, model, move)
    return move
