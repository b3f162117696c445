"""Roll an alias back. This needs no report and no worker, so that it works in an emergency."""

from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict
from onnxgate.domain.publishing import RollbackRequest
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.lookup import find_alias, find_model, find_version, lock_model
from onnxgate.registry.catalog.status import version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.aliases import (
    move_alias,
    unexpected_version,
    was_rolled_back_from,
)
from onnxgate.registry.publishing.blockers import blocking_rejections, blocking_withdrawals
from onnxgate.registry.publishing.publications import retry_pending_publications
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Alias, AliasMove


def rollback(
    registry: Registry, actor: Actor, name: str, alias_name: str, request: RollbackRequest
) -> VersionView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        alias = find_alias(session, model, alias_name)
        if reasons := unexpected_version(alias_name, alias, request.expected_version):
            raise Conflict("rollback_refused", reasons[0].detail, reasons)
        roll_alias_back(session, actor, model, alias)
        retry_pending_publications(session, model)
        return version_view(session, model, find_version(session, model, alias_name))


def rollback_target(session: Session, model: Model, alias: Alias) -> AliasMove | None:
    """The earlier move that a rollback would return to."""
    move = session.get_one(AliasMove, alias.move_id)
    while move.fallback_id is not None:
        move = session.get_one(AliasMove, move.fallback_id)
        if move.version != alias.version and _can_return(session, model, move):
            return move
    return None


def _can_return(session: Session, model: Model, move: AliasMove) -> bool:
    version = session.get_one(Version, (model.id, move.version))
    return not (
        version.deleted_at
        or blocking_withdrawals(session, version)
        or was_rolled_back_from(session, move.alias, version)
        or blocking_rejections(session, version)
    )


def roll_alias_back(session: Session, actor: Actor, model: Model, alias: Alias) -> None:
    if (target := rollback_target(session, model, alias)) is None:
        raise Conflict(
            "nothing_to_roll_back_to",
            f"`{alias.name}` has no version to return to from version {alias.version}: any earlier "
            "one is withdrawn, rejected, deleted or was rolled back from. Publish another.",
        )
    move = AliasMove(
        alias=alias.name,
        kind="rollback",
        version=target.version,
        fallback_id=target.fallback_id,
        report_id=target.report_id,
        breaking_changes=[],
        actor=actor.name,
    )
    move_alias(session, model, move)


def rollback_plan(
    registry: Registry, actor: Actor, name: str, alias_name: str
) -> tuple[int, int | None]:
    """The version that an alias serves, and the one that a rollback would return to."""
    with registry.read() as session:
        model = find_model(session, actor, name)
        alias = find_alias(session, model, alias_name)
        target = rollback_target(session, model, alias)
        return alias.version, target.version if target else None
