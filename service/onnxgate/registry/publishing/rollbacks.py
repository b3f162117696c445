"""Roll an alias back. This needs no report and no worker, so that it works in an emergency."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.blocks import Blocked, Relation
from onnxgate.domain.errors import Conflict, Reason
from onnxgate.domain.publishing import AliasMoveView, RollbackRequest
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.blockers import Blockers, find_blockers
from onnxgate.registry.catalog.interfaces import breaking_changes_between
from onnxgate.registry.catalog.lookup import ancestry, find_alias, find_model, lock_model
from onnxgate.registry.catalog.status import version_status, version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.idempotency import IdempotencyKey, once
from onnxgate.registry.publishing.aliases import (
    move_alias,
    move_view,
    unexpected_version,
    was_rolled_back_from,
)
from onnxgate.registry.publishing.publication_requests import retry_pending_publications
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Alias, AliasMove


@dataclass(frozen=True)
class RollbackPlan:
    alias: str
    serves: int
    target: AliasMoveView | None
    """The earlier move that it would return to."""
    breaking_changes: list[str]
    warnings: list[Reason]
    """They include the breaking changes."""


def rollback(
    registry: Registry,
    actor: Actor,
    name: str,
    alias: str,
    request: RollbackRequest,
    key: IdempotencyKey | None = None,
) -> VersionView:
    """The version that is now served. Its `warnings` include those of the move."""
    with registry.write() as session:
        model = lock_model(session, actor, name)
        change = partial(_rollback, session, actor, model, alias, request)
        return once(session, actor, model, key, VersionView, change)


def rollback_plan(registry: Registry, actor: Actor, name: str, alias: str) -> RollbackPlan:
    with registry.read() as session:
        model = find_model(session, actor, name)
        return plan_rollback(session, model, find_alias(session, model, alias))


def plan_rollback(
    session: Session, model: Model, alias: Alias, blockers: Blockers | None = None
) -> RollbackPlan:
    if (target := next(rollback_targets(session, model, alias, blockers), None)) is None:
        return RollbackPlan(alias.name, alias.version, None, [], [])
    served, version = (session.get_one(Version, (model.id, at.version)) for at in (alias, target))
    changes = breaking_changes_between(session, model, served, version)
    warnings = [
        Reason("breaking_change", f"Callers of version {served.number} may break: {change}.")
        for change in changes
    ]
    if version_status(session, model, version).verdict == "failed":
        warnings.append(Reason("check_failed", f"Version {version.number} failed its last check."))
    return RollbackPlan(alias.name, alias.version, move_view(target), changes, warnings)


def roll_alias_back(session: Session, actor: Actor, model: Model, plan: RollbackPlan) -> AliasMove:
    assert plan.target is not None
    target = session.get_one(AliasMove, plan.target.id)
    move = AliasMove(
        alias=plan.alias,
        kind="rollback",
        version=target.version,
        fallback_id=target.fallback_id,
        report_id=target.report_id,
        breaking_changes=plan.breaking_changes,
        warnings=plan.warnings,
        actor=actor.name,
    )
    move_alias(session, model, move)
    return move


def unexpected_target(plan: RollbackPlan, expected: int | None) -> list[Reason]:
    """0 expects that there is no version to return to."""
    if expected in (None, target := plan.target.version if plan.target else 0):
        return []
    now, then = (f"version {number}" if number else "no version" for number in (target, expected))
    detail = f"`{plan.alias}` would now return to {now}, and was expected to return to {then}."
    return [Reason("target_changed", detail)]


def rollback_targets(
    session: Session, model: Model, alias: Alias, blockers: Blockers | None = None
) -> Iterator[AliasMove]:
    """The earlier moves that one rollback after another would return to."""
    blockers = find_blockers(session, model.id) if blockers is None else blockers
    move, passed = session.get_one(AliasMove, alias.move_id), {alias.version}
    while move.fallback_id is not None:
        move = session.get_one(AliasMove, move.fallback_id)
        version = session.get_one(Version, (model.id, move.version))
        if not (
            version.number in passed
            or version.deleted_at
            or any(_stops_return(session, model, each) for each in blockers[version.number])
            or was_rolled_back_from(session, alias.name, version)
        ):
            yield move
        passed.add(version.number)


def nothing_to_roll_back_to(plan: RollbackPlan, fix: str) -> Conflict:
    return Conflict(
        "nothing_to_roll_back_to",
        f"`{plan.alias}` has no version to return to from version {plan.serves}: any earlier "
        f"one is withdrawn, rejected, deleted or was rolled back from. {fix}",
    )


def _rollback(
    session: Session, actor: Actor, model: Model, name: str, request: RollbackRequest
) -> VersionView:
    alias = find_alias(session, model, name)
    plan = plan_rollback(session, model, alias)
    reasons = unexpected_version(name, alias, request.expected_version)
    if reasons := reasons or unexpected_target(plan, request.expected_target):
        raise Conflict("rollback_refused", reasons[0].detail, reasons)
    if plan.target is None:
        raise nothing_to_roll_back_to(plan, "Publish another, or unpublish the alias.")
    move = roll_alias_back(session, actor, model, plan)
    retry_pending_publications(session, model)
    view = version_view(session, model, session.get_one(Version, (model.id, move.version)))
    view.warnings += plan.warnings
    return view


def _stops_return(session: Session, model: Model, blocked: Blocked) -> bool:
    """Of a withdrawn version's exact copies, a rollback takes its ancestors: it undoes the edit."""
    if blocked.relation is not Relation.EXACT_COPY or blocked.overridden:
        return blocked.stops_serving
    withdrawn = session.get_one(Version, (model.id, blocked.block.version))
    return blocked.number not in session.scalars(select(Version.number).where(ancestry(withdrawn)))
