"""Publications that wait for approval, and which of them wait for the caller."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, exists, func, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.jobs import JobView
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.reports import Status
from onnxgate.registry.catalog.approvers import authors_of, is_approver
from onnxgate.registry.catalog.lookup import in_scope
from onnxgate.registry.catalog.status import version_statuses
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.queries import job_page, job_view
from onnxgate.registry.publishing.publication_requests import AWAITING_APPROVAL
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.jobs import Job
from onnxgate.store.tables.publishing import Approval

_CLOSED_SHOWN_FOR = timedelta(days=7)


@dataclass(frozen=True)
class PendingApprovals:
    for_me: Page[JobView]
    for_others: Page[JobView]
    """Those that the caller has approved, may not approve, or cannot approve yet."""
    closed: Page[JobView]
    """Those that were refused or cancelled lately, after they had waited."""
    statuses: dict[str, Status]
    """By job id, the status of each waiting request's version."""


def list_pending(
    registry: Registry, actor: Actor, mine: PageRequest, others: PageRequest, closed: PageRequest
) -> PendingApprovals:
    actor.require("reader")
    with registry.read() as session:
        for_me = Job.id.in_(_waiting_for(session, actor))
        jobs = select(Job).join(Model).where(in_scope(actor, Model.name))
        pending = jobs.where(_last_of(AWAITING_APPROVAL))
        waiting = _with_statuses(session, in_scope(actor, Model.name))
        return PendingApprovals(
            job_page(session, pending.where(for_me), mine),
            job_page(session, pending.where(~for_me), others),
            job_page(session, jobs.where(_last_of(_closed_lately())), closed),
            {job.key: status for job, _, _, status in waiting},
        )


def requests_for(session: Session, model: Model, number: int) -> list[JobView]:
    """For each alias, the request that awaits approval, or else one that was closed lately."""
    its = (Job.model_id == model.id) & (Job.version == number)
    query = select(Job).where(_last_of(its & AWAITING_APPROVAL) | _last_of(its & _closed_lately()))
    jobs = session.scalars(query.order_by(AWAITING_APPROVAL))
    return [job_view(job, model.name) for job in {j.publish_alias: j for j in jobs}.values()]


def count_pending(registry: Registry, actor: Actor) -> int:
    """How many publications wait for the caller's approval."""
    with registry.read() as session:
        return len(_waiting_for(session, actor))


def _last_of(which: ColumnElement[bool]) -> ColumnElement[bool]:
    """Repeated pushes ask for the same publication, so only the last of their jobs counts."""
    last = select(func.max(Job.id)).where(which).correlate(None)
    return Job.id.in_(last.group_by(Job.model_id, Job.version, Job.publish_alias))


def _closed_lately() -> ColumnElement[bool]:
    lately = Job.publication_closed_at > now() - _CLOSED_SHOWN_FOR
    return (Job.publication_state == "refused") & lately


def _with_statuses(
    session: Session, which: ColumnElement[bool]
) -> list[tuple[Job, Model, Version, Status]]:
    """These of the waiting requests, each with its version's status."""
    its_version = (Version.model_id == Job.model_id) & (Version.number == Job.version)
    query = select(Job, Model, Version).where(Model.id == Job.model_id, its_version)
    rows = session.execute(query.where(_last_of(AWAITING_APPROVAL), which)).all()
    models, versions = {model for _, model, _ in rows}, [version for _, _, version in rows]
    statuses = version_statuses(session, list(models), versions)
    return [
        (job, model, version, found.status)
        for (job, model, version), found in zip(rows, statuses, strict=True)
    ]


def _waiting_for(session: Session, actor: Actor) -> list[int]:
    """The ids of the jobs whose version the caller can approve now, and has not approved yet."""
    if not is_approver(actor):
        return []
    approved = exists().where(
        Approval.model_id == Version.model_id,
        Approval.version == Version.number,
        Approval.report_id == Version.report_id,
        Approval.actor == actor.name,
        Approval.decision == "approve",
    )
    candidates = _with_statuses(session, in_scope(actor, Model.name) & ~approved)
    by_model: dict[Model, dict[int, Version]] = defaultdict(dict)
    for job, model, version, status in candidates:
        if status == "passed":
            by_model[model][job.id] = version
    waiting = []
    for model, versions in by_model.items():
        authors = authors_of(session, model, list(versions.values()))
        waiting += [job for job, v in versions.items() if actor.name not in authors[v.number]]
    return waiting
