"""The ways back. They need no report and no worker, because they must work in an emergency."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.access import Actor
from onnxgate.domain.errors import Conflict, quoted
from onnxgate.domain.requests import RollbackRequest, WithdrawRequest
from onnxgate.domain.views import VersionView
from onnxgate.registry import events
from onnxgate.registry.aliases import move_alias, unexpected_version, was_rolled_back_from
from onnxgate.registry.context import Registry
from onnxgate.registry.decisions import rejections_binding, withdrawals_binding
from onnxgate.registry.lookup import find_alias, find_version, lock_model, twins_of
from onnxgate.registry.publishing import retry_awaited
from onnxgate.registry.standing import version_view
from onnxgate.store.tables import Alias, AliasMove, Model, Version


def rollback(
    registry: Registry, actor: Actor, name: str, alias_name: str, request: RollbackRequest
) -> VersionView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        alias = find_alias(session, model, alias_name)
        if reasons := unexpected_version(alias_name, alias, request.expected_version):
            raise Conflict("rollback_refused", reasons[0].detail, reasons)
        _step_back(session, actor, model, alias)
        retry_awaited(session, model)
        return version_view(session, model, find_version(session, model, alias_name))


def withdraw(
    registry: Registry, actor: Actor, name: str, ref: str, request: WithdrawRequest
) -> VersionView:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        version = find_version(session, model, ref)
        at_version = select(Alias).where(
            Alias.model_id == model.id, Alias.version.in_(twins_of(version))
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
            _step_back(session, actor, model, alias)
        retry_awaited(session, model)
        return version_view(session, model, version)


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
        or withdrawals_binding(session, version)
        or was_rolled_back_from(session, move.alias, version)
        or rejections_binding(session, version)
    )


def _step_back(session: Session, actor: Actor, model: Model, alias: Alias) -> None:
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
