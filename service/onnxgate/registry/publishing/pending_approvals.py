"""Publications that wait for approval, and which of them wait for the caller."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, exists, false, func, select, tuple_
from sqlalchemy.orm import aliased

from onnxgate.domain.auth import Actor
from onnxgate.domain.jobs import JobView
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.registry.catalog.lookup import in_scope
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.queries import job_page
from onnxgate.registry.publishing.approvals import authored_by
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.publishing import Approval


@dataclass(frozen=True)
class PendingApprovals:
    for_me: Page[JobView]
    for_others: Page[JobView]
    """Those that the caller has approved, or may not approve."""


def list_pending(
    registry: Registry, actor: Actor, mine: PageRequest, others: PageRequest
) -> PendingApprovals:
    with registry.read() as session:

        def jobs(which: ColumnElement[bool], page: PageRequest) -> Page[JobView]:
            query = select(Job).join(Model).where(_is_pending(actor), which)
            return job_page(session, query, page)

        return PendingApprovals(jobs(_may_approve(actor), mine), jobs(~_may_approve(actor), others))


def count_pending(registry: Registry, actor: Actor) -> int:
    """How many publications wait for the caller's approval."""
    if not _is_approver(actor):
        return 0
    query = select(func.count(Job.id)).join(Model).where(_is_pending(actor), _may_approve(actor))
    with registry.read() as session:
        return session.scalars(query).one()


def _is_approver(actor: Actor) -> bool:
    return actor.has_role("approver") and not actor.anonymous


def _is_pending(actor: Actor) -> ColumnElement[bool]:
    """Repeated pushes ask for the same publication, so only the last of their jobs counts."""
    job = aliased(Job)
    last = (
        select(func.max(job.id))
        .where(job.publication_state == "awaiting_approval")
        .group_by(job.model_id, job.version, job.publish_alias)
    )
    return Job.id.in_(last) & in_scope(actor, Model.name)


def _may_approve(actor: Actor) -> ColumnElement[bool]:
    """True where the caller may approve the version, and has not done so yet."""
    if not _is_approver(actor):
        return false()
    job = aliased(Job)
    waiting = select(job.model_id, job.version).where(job.publication_state == "awaiting_approval")
    authored = authored_by(actor.name, tuple_(Version.model_id, Version.number).in_(waiting))
    approved = exists().where(
        Version.model_id == Job.model_id,
        Version.number == Job.version,
        Approval.model_id == Job.model_id,
        Approval.version == Job.version,
        Approval.report_id == Version.report_id,
        Approval.actor == actor.name,
        Approval.decision == "approve",
    )
    return tuple_(Job.model_id, Job.version).not_in(authored) & ~approved
