"""Approve a version, reject it, or lift a rejection."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.approvals import ApprovalRequest, ApprovalView
from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict, Forbidden
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.registry import events
from onnxgate.registry.catalog.approvers import authors_of
from onnxgate.registry.catalog.blockers import find_blockers
from onnxgate.registry.catalog.lookup import find_model, find_version, lock_model
from onnxgate.registry.catalog.policies import approvals_need_tokens
from onnxgate.registry.catalog.status import version_status
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first
from onnxgate.registry.publishing.publication_requests import (
    resume_requests,
    retry_pending_publications,
)
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Approval

_EVENTS = {"approve": "version.approved", "reject": "version.rejected", "lift": "rejection.lifted"}


def decide(
    registry: Registry, actor: Actor, name: str, ref: str, request: ApprovalRequest
) -> ApprovalView:
    with registry.write() as session:
        model = lock_model(session, actor, name, "approver")
        # A rejection outlives its version, and also blocks a new upload of the same bytes.
        version = find_version(session, model, ref, deleted_too=request.decision == "lift")
        if request.report not in (None, version.report_id):
            raise Conflict(
                "report_changed",
                f"Report {request.report} is not the newest of version {version.number}. Read the "
                "new one first.",
            )
        if request.decision == "approve":
            _require_approvable(session, actor, model, version)
        if request.decision == "lift":
            _require_liftable(session, actor, model, version)
        rejected = _rejected_versions(session, model)
        approval = Approval(
            model_id=model.id,
            version=version.number,
            report_id=version.report_id,
            decision=request.decision,
            comment=request.comment,
            actor=actor.name,
        )
        session.add(approval)
        details = {"report": version.report_id, "comment": request.comment}
        events.record(
            session, _EVENTS[request.decision], actor.name, model, version.number, **details
        )
        session.flush()
        if request.decision == "approve" and not rejected:
            retry_pending_publications(session, model, version.number)
        else:
            resume_requests(session, model, rejected - _rejected_versions(session, model))
        return approval_view(approval)


def list_approvals(
    registry: Registry, actor: Actor, name: str, ref: int | str, page: PageRequest
) -> Page[ApprovalView]:
    with registry.read() as session:
        version = find_version(session, find_model(session, actor, name), ref)
        query = select(Approval).where(
            Approval.model_id == version.model_id, Approval.version == version.number
        )
        approvals, cursor = newest_first(session, query, Approval.id, page)
        return Page(items=[approval_view(each) for each in approvals], next_cursor=cursor)


def approval_view(approval: Approval) -> ApprovalView:
    return ApprovalView(
        id=approval.id,
        version=approval.version,
        report=approval.report_id,
        decision=approval.decision,
        comment=approval.comment,
        actor=approval.actor,
        created_at=approval.created_at,
    )


def _require_approvable(session: Session, actor: Actor, model: Model, version: Version) -> None:
    if actor.anonymous:
        raise approvals_need_tokens()
    _refuse_self_approval(session, actor, model, version)
    if (status := version_status(session, model, version).status) != "passed":
        raise Conflict(
            "not_approvable",
            f"Only a current, passing report can be approved, and the status of version "
            f"{version.number} is `{status}`.",
        )


def _require_liftable(session: Session, actor: Actor, model: Model, version: Version) -> None:
    blocks = (blocked.block for blocked in find_blockers(session, model.id)[version.number])
    rejections = [block for block in blocks if block.kind == "rejected"]
    own = [rejection for rejection in rejections if rejection.version == version.number]
    if not own:
        elsewhere = f" Lift the rejection of version {rejections[0].version}." if rejections else ""
        raise Conflict("not_rejected", f"Version {version.number} has no rejection.{elsewhere}")
    if any(rejection.actor != actor.name for rejection in own):
        _refuse_self_approval(session, actor, model, version)


def _refuse_self_approval(session: Session, actor: Actor, model: Model, version: Version) -> None:
    if actor.name in authors_of(session, model, [version])[version.number]:
        raise Forbidden(
            "self_approval",
            f"`{actor.name}` pushed or edited version {version.number} or what it comes from, or "
            "set a metric that its report read. Someone else must decide.",
        )


def _rejected_versions(session: Session, model: Model) -> set[int]:
    return {
        number
        for number, blocks in find_blockers(session, model.id).items()
        if any(blocked.block.kind == "rejected" for blocked in blocks)
    }
