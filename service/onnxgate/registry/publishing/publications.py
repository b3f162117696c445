"""Publish a version, or unpublish an alias. Each is one transaction."""

from functools import partial

from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.base import alias_name
from onnxgate.domain.errors import Conflict, Reason
from onnxgate.domain.publishing import AliasMoveView, PublishRequest, UnpublishRequest
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.lookup import find_alias, find_version, lock_model
from onnxgate.registry.catalog.status import version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.idempotency import IdempotencyKey, once
from onnxgate.registry.publishing.alias_update import AliasUpdate
from onnxgate.registry.publishing.aliases import move_alias, move_view, unexpected_version
from onnxgate.registry.publishing.publication_plans import record_tables_to_compare
from onnxgate.registry.publishing.publication_requests import retry_pending_publications
from onnxgate.store.tables.catalog import Model
from onnxgate.store.tables.publishing import Alias, AliasMove


def publish(
    registry: Registry,
    actor: Actor,
    name: str,
    alias: str,
    request: PublishRequest,
    key: IdempotencyKey | None = None,
) -> VersionView:
    actor.require("writer", name)
    record_tables_to_compare(registry, actor, name, request.version)
    with registry.write() as session:
        model = lock_model(session, actor, name)
        change = partial(_publish, session, actor, model, alias, request)
        return once(session, actor, model, key, VersionView, change)


def unpublish(
    registry: Registry,
    actor: Actor,
    name: str,
    alias: str,
    request: UnpublishRequest,
    key: IdempotencyKey | None = None,
) -> AliasMoveView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        change = partial(_unpublish, session, actor, model, alias, request)
        return once(session, actor, model, key, AliasMoveView, change)


def publication_refused(model: Model, number: int, alias: str, reasons: list[Reason]) -> Conflict:
    return Conflict(
        "publication_refused",
        f"Version {number} of `{model.name}` cannot be published at `{alias}`. "
        + " ".join(reason.detail for reason in reasons),
        reasons,
    )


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


def _publish(
    session: Session, actor: Actor, model: Model, alias: str, request: PublishRequest
) -> VersionView:
    version = find_version(session, model, request.version)
    update = AliasUpdate(session, model, version, alias_name(alias), request.allow_breaking)
    reasons = unexpected_version(alias, update.alias, request.expected_version)
    reasons += update.obstacles(actor)
    if reasons:
        raise publication_refused(model, version.number, alias, reasons)
    update.move(actor.name)
    retry_pending_publications(session, model)
    return version_view(session, model, version)


def _unpublish(
    session: Session, actor: Actor, model: Model, name: str, request: UnpublishRequest
) -> AliasMoveView:
    alias = find_alias(session, model, name)
    if reasons := unexpected_version(name, alias, request.expected_version):
        raise Conflict("unpublish_refused", reasons[0].detail, reasons)
    move = unpublish_alias(session, actor, model, alias)
    retry_pending_publications(session, model)
    return move_view(move)
