"""Withdraw a version, so that neither it nor what comes from it is ever served again."""

from dataclasses import dataclass
from functools import partial

from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.blocks import Blocked, Relation
from onnxgate.domain.errors import Conflict, Reason
from onnxgate.domain.publishing import WithdrawRequest
from onnxgate.domain.versions import WithdrawnVersion
from onnxgate.registry import events
from onnxgate.registry.catalog.blockers import Blockers, blockers_if_withdrawn, find_blockers
from onnxgate.registry.catalog.lookup import (
    aliases_of,
    find_alias,
    find_model,
    find_version,
    lock_model,
)
from onnxgate.registry.catalog.status import version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.idempotency import IdempotencyKey, once
from onnxgate.registry.publishing.aliases import move_view
from onnxgate.registry.publishing.publication_requests import retry_pending_publications
from onnxgate.registry.publishing.publications import unpublish_alias
from onnxgate.registry.publishing.rollbacks import (
    RollbackPlan,
    nothing_to_roll_back_to,
    plan_rollback,
    roll_alias_back,
    unexpected_target,
)
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import AliasMove


@dataclass(frozen=True)
class WithdrawalPlan:
    rollbacks: list[RollbackPlan]
    """One for each alias that must stop serving its version."""
    others: list[int]
    """The copies and descendants that would be withdrawn with it."""


def withdraw(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: str,
    request: WithdrawRequest,
    key: IdempotencyKey | None = None,
) -> WithdrawnVersion:
    with registry.write() as session:
        model = lock_model(session, actor, name)
        change = partial(_withdraw, session, actor, model, ref, request)
        return once(session, actor, model, key, WithdrawnVersion, change)


def withdrawal_plan(registry: Registry, actor: Actor, name: str, number: int) -> WithdrawalPlan:
    with registry.read() as session:
        model = find_model(session, actor, name)
        return _plan(session, model, find_version(session, model, number))


def _plan(session: Session, model: Model, version: Version) -> WithdrawalPlan:
    blockers = blockers_if_withdrawn(session, version)
    stopped = {n for n, each in _blocked_by(version, blockers).items() if each.stops_serving}
    return WithdrawalPlan(
        rollbacks=[
            plan_rollback(session, model, find_alias(session, model, alias), blockers)
            for alias, number in aliases_of(session, model).items()
            if number in stopped
        ],
        others=sorted(stopped - {version.number}),
    )


def _withdraw(
    session: Session, actor: Actor, model: Model, ref: str, request: WithdrawRequest
) -> WithdrawnVersion:
    version = find_version(session, model, ref)
    plans = _plan(session, model, version).rollbacks
    if (expected := request.expected_targets) is not None:
        _require_expected(version, plans, expected)
    if plans and not (request.rollback or request.unpublish):
        raise _still_served(session, version, plans)
    _record(session, actor, model, version, request.reason)
    moves = [_take_out(session, actor, model, plan, request) for plan in plans]
    retry_pending_publications(session, model)
    view = version_view(session, model, version)
    blocked = _blocked_by(version, find_blockers(session, model.id))
    of_moves = dict.fromkeys(warning for move in moves for warning in move.warnings or ())
    view.warnings = list(of_moves) + [
        Reason("withdrawn", f"{blocked[number].as_warning().detail} `{alias}` serves it.")
        for alias, number in aliases_of(session, model).items()
        if number in blocked
    ]
    return WithdrawnVersion(**dict(view), moves=[move_view(move) for move in moves])


def _record(session: Session, actor: Actor, model: Model, version: Version, reason: str) -> None:
    """The version keeps its first reason, and the audit trail has every other."""
    if reason != version.withdrawal_reason:
        version.withdrawal_reason = version.withdrawal_reason or reason
        events.record(
            session, "version.withdrawn", actor.name, model, version.number, reason=reason
        )


def _blocked_by(withdrawn: Version, blockers: Blockers) -> dict[int, Blocked]:
    """By number, the versions that this withdrawal applies to."""
    return {
        number: blocked
        for number, blocks in blockers.items()
        for blocked in blocks
        if blocked.block.key == ("withdrawn", withdrawn.number)
    }


def _require_expected(version: Version, plans: list[RollbackPlan], targets: dict[str, int]) -> None:
    reasons = []
    for plan in plans:
        if plan.alias in targets:
            reasons += unexpected_target(plan, targets[plan.alias])
        else:
            reasons.append(_served_at(version, plan))
    if reasons:
        details = " ".join(reason.detail for reason in reasons)
        raise Conflict(
            "withdrawal_refused", f"Version {version.number} was not withdrawn. {details}", reasons
        )


def _still_served(session: Session, withdrawn: Version, plans: list[RollbackPlan]) -> Conflict:
    blocked = _blocked_by(withdrawn, blockers_if_withdrawn(session, withdrawn))
    reasons = [_served_at(withdrawn, plan) for plan in plans]
    fix = "Withdraw it with `rollback` or `unpublish`, or publish another version first."
    if others := [str(n) for n, each in blocked.items() if each.relation is Relation.SAME_GRAPHS]:
        fix += (
            f" That also blocks version {', '.join(others)}, with the same graphs and other files. "
            "If only a companion file is wrong, roll back and reject the version instead."
        )
    details = [reason.detail for reason in reasons]
    return Conflict(
        "version_is_served",
        " ".join([f"Version {withdrawn.number} was not withdrawn.", *details, fix]),
        reasons,
    )


def _served_at(withdrawn: Version, plan: RollbackPlan) -> Reason:
    relation = "" if plan.serves == withdrawn.number else ", a copy or a descendant of it,"
    return Reason(
        "version_is_served", f"Version {plan.serves}{relation} is served at `{plan.alias}`."
    )


def _take_out(
    session: Session, actor: Actor, model: Model, plan: RollbackPlan, request: WithdrawRequest
) -> AliasMove:
    if request.rollback and plan.target:
        return roll_alias_back(session, actor, model, plan)
    if not request.unpublish:
        raise nothing_to_roll_back_to(plan, "Add `unpublish`, so that it serves nothing.")
    return unpublish_alias(session, actor, model, find_alias(session, model, plan.alias))
