"""Summaries across subjects for the web pages, each read in a fixed number of queries."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.baselines import PRODUCTION
from onnxgate.domain.blocks import Block
from onnxgate.domain.publishing import AliasMoveView
from onnxgate.domain.reports import CheckResult
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.blockers import find_blockers
from onnxgate.registry.catalog.lookup import SERVING, find_model, find_version
from onnxgate.registry.catalog.status import RUNNING_GATE, version_status, version_views
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.aliases import move_view
from onnxgate.store.tables.catalog import Report, Version
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.publishing import Alias, AliasMove, Approval

_MAX_MOVES = 8
_MAX_CHILDREN = 12


@dataclass(frozen=True)
class ServedAlias:
    """What an alias serves, and the report and approvals that allowed it."""

    move: AliasMoveView
    version: VersionView
    checks: list[CheckResult]
    """Those of the report that it was published on, which need not be its newest."""
    approvers: list[str]
    has_earlier_moves: bool
    """Whether the alias has earlier moves for a rollback to look at."""


@dataclass(frozen=True)
class VersionOverview:
    """What a version's page shows besides its report."""

    changes: list[str]
    """What has changed since its report."""
    rejections: list[Block]
    pending_aliases: list[str]
    """The aliases that will move to it once it is approved."""
    moves: list[AliasMoveView]
    children: list[int]
    running_job: str | None


def served_aliases(registry: Registry, actor: Actor, name: str) -> list[ServedAlias]:
    """`production` first, then the aliases that moved last."""
    with registry.read() as session:
        model = find_model(session, actor, name)
        rows = session.execute(
            select(AliasMove, Version, Report.checks)
            .join(Alias, Alias.move_id == AliasMove.id)
            .join(Version, (Version.model_id == model.id) & (Version.number == Alias.version))
            .outerjoin(Report, Report.id == AliasMove.report_id)
            .where(Alias.model_id == model.id, SERVING)
            .order_by(Alias.name != PRODUCTION, AliasMove.id.desc())
        ).all()
        views = version_views(session, model, [version for _, version, _ in rows])
        approvals = session.execute(
            select(Approval.report_id, Approval.actor)
            .where(Approval.model_id == model.id, Approval.decision == "approve")
            .where(Approval.report_id.in_([move.report_id for move, _, _ in rows]))
        ).all()
        return [
            ServedAlias(
                move=move_view(move),
                version=view,
                checks=checks or [],
                approvers=sorted({who for report, who in approvals if report == move.report_id}),
                has_earlier_moves=move.fallback_id is not None,
            )
            for (move, _, checks), view in zip(rows, views, strict=True)
        ]


def recent_moves(registry: Registry, actor: Actor, name: str) -> list[AliasMoveView]:
    with registry.read() as session:
        return _moves(session, model_id=find_model(session, actor, name).id)


def newest_checks(
    registry: Registry, actor: Actor, name: str, numbers: Collection[int]
) -> dict[int, list[CheckResult]]:
    """The checks in the newest report of each of these versions that has one."""
    with registry.read() as session:
        query = (
            select(Version.number, Report.checks)
            .join(Report, Report.id == Version.report_id)
            .where(Version.model_id == find_model(session, actor, name).id)
            .where(Version.number.in_(numbers))
        )
        return dict(session.execute(query).all())


def version_overview(registry: Registry, actor: Actor, name: str, number: int) -> VersionOverview:
    with registry.read() as session:
        model = find_model(session, actor, name)
        version = find_version(session, model, number)
        its_jobs = (Job.model_id == model.id) & (Job.version == number)
        pending = select(Job.publish_alias).where(
            its_jobs, Job.publication_state == "awaiting_approval"
        )
        running = select(Job.key).where(its_jobs, RUNNING_GATE)
        children = (
            select(Version.number)
            .where(Version.model_id == model.id, Version.root == version.root)
            .where(Version.parent == number, Version.deleted_at.is_(None))
            .order_by(Version.number.desc())
        )
        return VersionOverview(
            changes=version_status(session, model, version).changes,
            rejections=[
                blocked.block
                for blocked in find_blockers(session, model.id)[number]
                if blocked.block.kind == "rejected"
            ],
            pending_aliases=sorted(filter(None, session.scalars(pending.distinct()))),
            moves=_moves(session, model_id=model.id, version=number),
            children=list(session.scalars(children.limit(_MAX_CHILDREN))),
            running_job=session.scalar(running.limit(1)),
        )


def _moves(session: Session, **which: int) -> list[AliasMoveView]:
    query = select(AliasMove).filter_by(**which).order_by(AliasMove.id.desc()).limit(_MAX_MOVES)
    return [move_view(move) for move in session.scalars(query)]
