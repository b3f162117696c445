"""Summaries across subjects for the web pages, each read in a fixed number of queries."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import func, select, tuple_
from sqlalchemy.orm import Session

from onnxgate.domain.aliases import AliasRule, promotion_order
from onnxgate.domain.auth import Actor
from onnxgate.domain.baselines import PRODUCTION
from onnxgate.domain.blocks import Block
from onnxgate.domain.jobs import JobView
from onnxgate.domain.publishing import AliasMoveView
from onnxgate.domain.reports import CheckResult
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog.approvers import approvers_by_report, counted_approvers
from onnxgate.registry.catalog.blockers import find_blockers
from onnxgate.registry.catalog.lookup import SERVING, find_model, find_version
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.catalog.status import RUNNING_GATE, version_status, version_views
from onnxgate.registry.context import Registry
from onnxgate.registry.publishing.aliases import move_view
from onnxgate.registry.publishing.pending_approvals import requests_for
from onnxgate.store.tables.catalog import Report, Version
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.publishing import Alias, AliasMove

_MAX_MOVES = 8
_MAX_CHILDREN = 12


@dataclass(frozen=True)
class ServedAlias:
    """What an alias serves, and the report and approvals that allowed it."""

    move: AliasMoveView
    version: VersionView
    checks: list[CheckResult]
    """Those of the report that it was published on, which need not be its newest."""
    publication: AliasMoveView
    """The move that published the version here. It is `move`, unless that was a rollback."""
    approvers: list[str]
    """Those who approved that report, and have not rejected it since."""
    has_earlier_moves: bool
    """Whether the alias has earlier moves for a rollback to look at."""


@dataclass(frozen=True)
class VersionOverview:
    """What a version's page shows besides its report."""

    changes: list[str]
    """What has changed since its report."""
    rejections: list[Block]
    approver_may_override: bool
    """Whether it is blocked, but in a way that an approver's direct publication overrides."""
    report: int | None
    approvers: list[str]
    """Those whose approval of `report`, its newest, counts."""
    requests: list[JobView]
    """The requests to publish it that await approval, or were closed lately."""
    moves: list[AliasMoveView]
    children: list[int]
    running_job: str | None

    @property
    def awaits_approval(self) -> bool:
        publications = (job.publication for job in self.requests)
        return any(each and each.state == "awaiting_approval" for each in publications)


@dataclass(frozen=True)
class PromotionStage:
    alias: str
    after: str | None
    approvals: int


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
        approvers = approvers_by_report(session, model.id, [move.report_id for move, _, _ in rows])
        served = tuple_(AliasMove.alias, AliasMove.version)
        last_publications = (
            select(func.max(AliasMove.id))
            .filter_by(model_id=model.id, kind="publish")
            .where(served.in_([(move.alias, move.version) for move, _, _ in rows]))
            .group_by(AliasMove.alias)
        )
        publications = {
            move.alias: move
            for move in session.scalars(
                select(AliasMove).where(AliasMove.id.in_(last_publications.correlate(None)))
            )
        }
        return [
            ServedAlias(
                move=move_view(move),
                version=view,
                checks=checks or [],
                publication=move_view(publications[move.alias]),
                approvers=sorted(approvers[move.report_id]),
                has_earlier_moves=move.fallback_id is not None,
            )
            for (move, _, checks), view in zip(rows, views, strict=True)
        ]


def promotion_stages(registry: Registry, actor: Actor, name: str) -> list[PromotionStage]:
    """The aliases that the policy declares or wants approvals for, in the order of promotion."""
    with registry.read() as session:
        policy = policy_of(session, find_model(session, actor, name))
    rules = policy.aliases or {alias: AliasRule() for alias in sorted(policy.approved_aliases)}
    return [
        PromotionStage(alias, rules[alias].after, policy.approvals.get(alias, 0))
        for alias in promotion_order(rules)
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
        blocks = find_blockers(session, model.id)[number]
        running = select(Job.key).where(its_jobs, RUNNING_GATE)
        children = (
            select(Version.number)
            .where(Version.model_id == model.id, Version.root == version.root)
            .where(Version.parent == number, Version.deleted_at.is_(None))
            .order_by(-Version.number)  # with `desc`, SQLite would read the whole history
        )
        return VersionOverview(
            changes=version_status(session, model, version).changes,
            rejections=[each.block for each in blocks if each.block.kind == "rejected"],
            approver_may_override=bool(blocks)
            and all(each.yields_to(direct=True, approver=True) for each in blocks),
            report=version.report_id,
            approvers=sorted(counted_approvers(session, model, version)),
            requests=requests_for(session, model, number),
            moves=_moves(session, model_id=model.id, version=number),
            children=list(session.scalars(children.limit(_MAX_CHILDREN))),
            running_job=session.scalar(running.limit(1)),
        )


def _moves(session: Session, **which: int) -> list[AliasMoveView]:
    query = select(AliasMove).filter_by(**which).order_by(AliasMove.id.desc()).limit(_MAX_MOVES)
    return [move_view(move) for move in session.scalars(query)]
