"""Approve a version, reject it, or lift a rejection."""

from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.approvals import ApprovalRequest, ApprovalView, Decision
from onnxgate.domain.auth import Actor
from onnxgate.domain.blocks import Block
from onnxgate.domain.errors import Conflict, Forbidden
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.publishing import APPROVAL_REQUIRED
from onnxgate.registry import events
from onnxgate.registry.catalog.approvers import authors_of
from onnxgate.registry.catalog.blockers import find_blockers
from onnxgate.registry.catalog.lookup import find_model, find_version, lock_model
from onnxgate.registry.catalog.policies import approvals_need_tokens
from onnxgate.registry.catalog.status import version_status
from onnxgate.registry.context import Registry
from onnxgate.registry.idempotency import IdempotencyKey, once
from onnxgate.registry.paging import newest_first
from onnxgate.registry.publishing.publication_requests import (
    equal_requests,
    open_requests,
    resume_requests,
    retry_pending_publications,
    update_for,
)
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.publishing import Approval

_EVENTS = {"approve": "version.approved", "reject": "version.rejected", "lift": "rejection.lifted"}


def decide(
    registry: Registry,
    actor: Actor,
    name: str,
    ref: str,
    request: ApprovalRequest,
    key: IdempotencyKey | None = None,
) -> ApprovalView:
    with registry.write() as session:
        model = lock_model(session, actor, name, "approver")
        change = partial(_decide, session, actor, model, ref, request)
        return once(session, actor, model, key, ApprovalView, change)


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


def require_allowed(
    session: Session, actor: Actor, model: Model, version: Version, decision: Decision
) -> None:
    actor.require("approver")
    if decision == "approve":
        _require_approvable(session, actor, model, version)
    if decision == "lift":
        _require_liftable(session, actor, model, version)


def rejections_of(session: Session, version: Version) -> list[Block]:
    """The rejections that block a version: its own, and those of what it comes from."""
    blocks = (each.block for each in find_blockers(session, version.model_id)[version.number])
    return [block for block in blocks if block.kind == "rejected"]


def aliases_moved_by(
    session: Session, actor: Actor, model: Model, version: Version, decision: Decision
) -> dict[str, int]:
    """The publications that a decision would release: each alias, with its new version."""

    def is_ended(block: Block) -> bool:
        by_decision = decision == "lift" or (decision, block.actor) == ("approve", actor.name)
        return by_decision and block.key == ("rejected", version.number)

    moves: dict[str, int] = {}
    for job, *_ in equal_requests(open_requests(session, model)):
        update = update_for(session, model, job)
        approves = decision == "approve" and job.version == version.number
        if not (approves or any(is_ended(each.block) for each in update.blocks)):
            continue
        removed = set()
        if len(update.approvers | ({actor.name} if approves else set())) >= update.approvals_needed:
            removed.add(APPROVAL_REQUIRED)
        if all(is_ended(each.block) for each in update.blocks):
            removed.add("rejected")
        reasons = update.conflicts_since(job.publish_after) + update.obstacles(None)
        if job.version and all(reason.code in removed for reason in reasons):
            moves.setdefault(update.name, job.version)
    return moves


def _decide(
    session: Session, actor: Actor, model: Model, ref: str, request: ApprovalRequest
) -> ApprovalView:
    # A rejection outlives its version, and also blocks a new upload of the same bytes.
    version = find_version(session, model, ref, deleted_too=request.decision == "lift")
    if request.report not in (None, version.report_id):
        raise Conflict(
            "report_changed",
            f"Report {request.report} is not the newest of version {version.number}. Read the "
            "new one first.",
        )
    require_allowed(session, actor, model, version, request.decision)
    _require_expected(session, actor, model, version, request)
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
    events.record(session, _EVENTS[request.decision], actor.name, model, version.number, **details)
    session.flush()
    if request.decision == "approve" and not rejected:
        retry_pending_publications(session, model, version.number)
    else:
        resume_requests(session, model, rejected - _rejected_versions(session, model))
    return approval_view(approval)


def _require_expected(
    session: Session, actor: Actor, model: Model, version: Version, request: ApprovalRequest
) -> None:
    if request.expected_rejecters is not None:
        for block in rejections_of(session, version):
            if block.version == version.number and block.actor not in request.expected_rejecters:
                detail = f"{block.actor} has rejected version {version.number}. Read why first."
                raise Conflict("newly_rejected", detail)
    if (expected := request.expected_publications) is not None:
        moves = aliases_moved_by(session, actor, model, version, request.decision)
        if moves != expected:
            raise Conflict(
                "publications_changed",
                f"This decision would now publish {_in_words(moves)}, and was expected to publish "
                f"{_in_words(expected)}.",
            )


def _in_words(moves: dict[str, int]) -> str:
    return " and ".join(f"version {n} at `{alias}`" for alias, n in moves.items()) or "nothing"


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
    rejections = rejections_of(session, version)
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
