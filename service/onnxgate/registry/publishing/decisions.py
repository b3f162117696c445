"""The rules on people's decisions: which of them apply to a version, and who may make one."""

from sqlalchemy import ColumnElement, Select, exists, func, select
from sqlalchemy.orm import Session, aliased

from onnxgate.domain.approvals import Rejection
from onnxgate.registry.catalog.lookup import ancestry
from onnxgate.store.tables.catalog import Version
from onnxgate.store.tables.publishing import Approval


def authored_by(actor: str, among: ColumnElement[bool]) -> Select[int, int]:
    """The (model id, number) of those versions that the actor may not approve.

    Nobody approves a version that they uploaded or edited, or a descendant of one.
    """
    columns = (Version.parent, Version.author)
    line = select(Version.model_id, Version.number.label("head"), *columns).where(among)
    ancestors = line.cte(recursive=True)
    is_parent = (Version.model_id == ancestors.c.model_id) & (Version.number == ancestors.c.parent)
    ancestors = ancestors.union_all(
        select(Version.model_id, ancestors.c.head, *columns).join(ancestors, is_parent)
    )
    return select(ancestors.c.model_id, ancestors.c.head).where(ancestors.c.author == actor)


def blocking_rejections(session: Session, version: Version) -> list[Rejection]:
    """Unlifted rejections of the version, of its ancestors, and of versions with their bytes.

    A rejection is lifted by any approver's `lift`, or by its own author's approval.
    """
    later = aliased(Approval)
    lifted = exists().where(
        later.model_id == Approval.model_id,
        later.version == Approval.version,
        later.id > Approval.id,
        (later.decision == "lift")
        | ((later.decision == "approve") & (later.actor == Approval.actor)),
    )
    rejected = aliased(Version)
    query = (
        select(Approval.version, Approval.actor, Approval.comment, rejected.digest)
        .join(
            rejected,
            (rejected.model_id == Approval.model_id) & (rejected.number == Approval.version),
        )
        .where(Approval.model_id == version.model_id, Approval.decision == "reject", ~lifted)
    )
    if not (rows := session.execute(query.order_by(Approval.id)).all()):
        return []
    digests = set(session.scalars(select(Version.digest).where(ancestry(version))))
    return [Rejection(row.version, row.actor, row.comment) for row in rows if row.digest in digests]


def blocking_withdrawals(session: Session, version: Version) -> list[tuple[int, str]]:
    """The (number, reason) of each withdrawn version that has this one's bytes."""
    query = select(Version.number, Version.withdrawal_reason).where(
        Version.model_id == version.model_id, Version.digest == version.digest
    )
    return [(number, reason) for number, reason in session.execute(query) if reason is not None]


def count_approvals(session: Session, version: Version) -> int:
    """How many people's latest decision on the version's newest report is to approve."""
    latest = (
        select(func.max(Approval.id))
        .where(
            Approval.model_id == version.model_id,
            Approval.version == version.number,
            Approval.report_id == version.report_id,
            Approval.decision != "lift",
        )
        .group_by(Approval.actor)
    )
    query = select(func.count()).where(Approval.id.in_(latest), Approval.decision == "approve")
    return session.scalar(query) or 0
