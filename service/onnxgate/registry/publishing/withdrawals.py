"""Withdraw a version, so that neither it nor what comes from it is ever served again."""

from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.blocks import Blocked
from onnxgate.domain.errors import Conflict, Reason
from onnxgate.domain.publishing import WithdrawRequest
from onnxgate.domain.versions import WithdrawnVersion
from onnxgate.registry import events
from onnxgate.registry.catalog.blockers import find_blockers
from onnxgate.registry.catalog.lookup import aliases_of, find_alias, find_version, lock_model
from onnxgate.registry.catalog.status import version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.aliases import move_view
from onnxgate.registry.publishing.publication_requests import retry_pending_publications
from onnxgate.registry.publishing.publications import unpublish_alias
from onnxgate.registry.publishing.rollbacks import nothing_to_roll_back_to, roll_alias_back
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import AliasMove


def withdraw(
    registry: Registry, actor: Actor, name: str, ref: str, request: WithdrawRequest
) -> WithdrawnVersion:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        version = find_version(session, model, ref)
        if version.withdrawal_reason is None:
            version.withdrawal_reason = reason = request.reason
            events.record(
                session, "version.withdrawn", actor.name, model, version.number, reason=reason
            )
        served = _served(session, model, version)
        to_move = {alias: each.number for alias, each in served.items() if each.stops_serving}
        if to_move and not (request.rollback or request.unpublish):
            raise _still_served(version, to_move)
        moves = [_take_out(session, actor, model, alias, request) for alias in to_move]
        retry_pending_publications(session, model)
        view = version_view(session, model, version)
        view.warnings = [warning for move in moves for warning in move.warnings or ()] + [
            Reason("withdrawn", f"{each.as_warning().detail} `{alias}` serves it.")
            for alias, each in _served(session, model, version).items()
        ]
        return WithdrawnVersion(**dict(view), moves=[move_view(move) for move in moves])


def _served(session: Session, model: Model, withdrawn: Version) -> dict[str, Blocked]:
    """By alias, the served versions that the withdrawal applies to."""
    blockers = find_blockers(session, model.id)
    return {
        alias: blocked
        for alias, number in aliases_of(session, model).items()
        for blocked in blockers[number]
        if blocked.block.key == ("withdrawn", withdrawn.number)
    }


def _still_served(withdrawn: Version, aliases: dict[str, int]) -> Conflict:
    reasons = [
        Reason(
            "version_is_served",
            f"Version {number} is served at `{alias}`."
            if number == withdrawn.number
            else f"Version {number}, a copy or a descendant of it, is served at `{alias}`.",
        )
        for alias, number in aliases.items()
    ]
    return Conflict(
        "version_is_served",
        f"Version {withdrawn.number} was not withdrawn. {' '.join(r.detail for r in reasons)} "
        "Withdraw it with `rollback` or `unpublish`, or publish another version first.",
        reasons,
    )


def _take_out(
    session: Session, actor: Actor, model: Model, name: str, request: WithdrawRequest
) -> AliasMove:
    alias = find_alias(session, model, name)
    if request.rollback and (move := roll_alias_back(session, actor, model, alias)):
        return move
    if not request.unpublish:
        raise nothing_to_roll_back_to(alias, "Add `unpublish`, so that it serves nothing.")
    return unpublish_alias(session, actor, model, alias)
