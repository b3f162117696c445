"""Publications that wait for approval, and which of them wait for the caller."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session, aliased

from onnxgate.domain.auth import Actor
from onnxgate.domain.jobs import JobView
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.registry.catalog.approvers import authors_of, is_approver
from onnxgate.registry.catalog.lookup import in_scope
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.queries import job_page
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
    actor.require("reader")
    with registry.read() as session:
        for_me = Job.id.in_(_waiting_for(session, actor))
        pending = select(Job).join(Model).where(_is_pending(actor))
        return PendingApprovals(
            job_page(session, pending.where(for_me), mine),
            job_page(session, pending.where(~for_me), others),
        )


def count_pending(registry: Registry, actor: Actor) -> int:
    """How many publications wait for the caller's approval."""
    with registry.read() as session:
        return len(_waiting_for(session, actor))


def _is_pending(actor: Actor) -> ColumnElement[bool]:
    """Repeated pushes ask for the same publication, so only the last of their jobs counts."""
    job = aliased(Job)
    last = (
        select(func.max(job.id))
        .where(job.publication_state == "awaiting_approval")
        .group_by(job.model_id, job.version, job.publish_alias)
    )
    return Job.id.in_(last) & in_scope(actor, Model.name)


def _waiting_for(session: Session, actor: Actor) -> list[int]:
    """The ids of the jobs whose version the caller may approve, and has not approved yet."""
    if not is_approver(actor):
        return []
    approved = exists().where(
        Approval.model_id == Version.model_id,
        Approval.version == Version.number,
        Approval.report_id == Version.report_id,
        Approval.actor == actor.name,
        Approval.decision == "approve",
    )
    query = select(Job.id, Model, Version).where(
        Model.id == Job.model_id,
        Version.model_id == Job.model_id,
        Version.number == Job.version,
        _is_pending(actor),
        ~approved,
    )
    by_model: dict[Model, dict[int, Version]] = defaultdict(dict)
    for job_id, model, version in session.execute(query):
        by_model[model][job_id] = version
    waiting = []
    for model, versions in by_model.items():
        authors = authors_of(session, model, list(versions.values()))
        waiting += [job for job, v in versions.items() if actor.name not in authors[v.number]]
    return waiting
