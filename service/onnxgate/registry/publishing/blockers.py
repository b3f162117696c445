"""What can block a version: rejections, withdrawals and too few approvals."""

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session, aliased

from onnxgate.domain.approvals import Rejection
from onnxgate.registry.catalog.lookup import ancestry
from onnxgate.store.tables.catalog import Version
from onnxgate.store.tables.publishing import Approval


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
