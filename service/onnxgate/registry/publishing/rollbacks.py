"""Roll an alias back. This needs no report and no worker, so that it works in an emergency."""

from collections.abc import Iterator

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.blocks import Blocked
from onnxgate.domain.errors import Conflict, Reason
from onnxgate.domain.publishing import RollbackRequest
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.blockers import find_blockers
from onnxgate.registry.catalog.interfaces import breaking_changes_between
from onnxgate.registry.catalog.lookup import ancestry, find_alias, find_model, lock_model
from onnxgate.registry.catalog.status import version_status, version_view
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.aliases import (
    move_alias,
    unexpected_version,
    was_rolled_back_from,
)
from onnxgate.registry.publishing.publication_requests import retry_pending_publications
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Alias, AliasMove


def rollback(
    registry: Registry, actor: Actor, name: str, alias_name: str, request: RollbackRequest
) -> VersionView:
    """The version that is now served. Its `warnings` include those of the move."""
    with registry.write() as session:
        model = lock_model(session, actor, name)
        alias = find_alias(session, model, alias_name)
        if reasons := unexpected_version(alias_name, alias, request.expected_version):
            raise Conflict("rollback_refused", reasons[0].detail, reasons)
        if (move := roll_alias_back(session, actor, model, alias)) is None:
            raise nothing_to_roll_back_to(alias, "Publish another, or unpublish the alias.")
        retry_pending_publications(session, model)
        view = version_view(session, model, session.get_one(Version, (model.id, move.version)))
        view.warnings += move.warnings or ()
        return view


def roll_alias_back(session: Session, actor: Actor, model: Model, alias: Alias) -> AliasMove | None:
    """None if the alias has no version to return to."""
    if (target := next(rollback_targets(session, model, alias), None)) is None:
        return None
    served, version = (session.get_one(Version, (model.id, at.version)) for at in (alias, target))
    changes = breaking_changes_between(session, model, served, version)
    warnings = [
        Reason("breaking_change", f"Callers of version {served.number} may break: {change}.")
        for change in changes
    ]
    if version_status(session, model, version).verdict == "failed":
        warnings.append(Reason("check_failed", f"Version {version.number} failed its last check."))
    move = AliasMove(
        alias=alias.name,
        kind="rollback",
        version=target.version,
        fallback_id=target.fallback_id,
        report_id=target.report_id,
        breaking_changes=changes,
        warnings=warnings,
        actor=actor.name,
    )
    move_alias(session, model, move)
    return move


def rollback_targets(session: Session, model: Model, alias: Alias) -> Iterator[AliasMove]:
    """The earlier moves that one rollback after another would return to."""
    blockers = find_blockers(session, model.id)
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


def nothing_to_roll_back_to(alias: Alias, fix: str) -> Conflict:
    return Conflict(
        "nothing_to_roll_back_to",
        f"`{alias.name}` has no version to return to from version {alias.version}: any earlier "
        f"one is withdrawn, rejected, deleted or was rolled back from. {fix}",
    )


def rollback_plan(
    registry: Registry, actor: Actor, name: str, alias_name: str
) -> tuple[int, int | None]:
    """The version that an alias serves, and the one that a rollback would return to."""
    with registry.read() as session:
        model = find_model(session, actor, name)
        alias = find_alias(session, model, alias_name)
        target = next(rollback_targets(session, model, alias), None)
        return alias.version, target.version if target else None


def _stops_return(session: Session, model: Model, blocked: Blocked) -> bool:
    """Of a withdrawn version's exact copies, a rollback takes its ancestors: it undoes the edit."""
    if blocked.stops_serving or blocked.overridden:
        return blocked.stops_serving
    withdrawn = session.get_one(Version, (model.id, blocked.block.version))
    return blocked.number not in session.scalars(select(Version.number).where(ancestry(withdrawn)))
