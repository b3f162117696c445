"""Publications that jobs ask for. One that lacks only approvals waits for them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict

from sqlalchemy import ColumnElement, Text, cast, select, true
from sqlalchemy.orm import Session

from onnxgate.domain.errors import Reason
from onnxgate.domain.publishing import PublicationState, request_state, waits_for_lift
from onnxgate.registry import events
from onnxgate.registry.publishing.alias_update import AliasUpdate
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.jobs import Job

AWAITING_APPROVAL = Job.publication_state == "awaiting_approval"


def publish_for_job(session: Session, model: Model, job: Job) -> None:
    """Make the publication that a job asked for, if it still can be made."""
    if job.publish_alias and job.version and _settle(session, model, [job], has_waited=False):
        retry_pending_publications(session, model)


def retry_pending_publications(session: Session, model: Model, version: int | None = None) -> None:
    """Look again at the requests that await approval, after a change that may affect them."""
    which: ColumnElement[bool] = true() if version is None else Job.version == version
    while any(
        _settle(session, model, jobs, has_waited=True)
        for jobs in equal_requests(_jobs(session, model, AWAITING_APPROVAL & which))
    ):
        which = true()  # an alias has moved, which may affect every other request


def resume_requests(session: Session, model: Model, versions: Collection[int]) -> None:
    """Take up the requests that only a rejection stopped, now that it is lifted."""
    for jobs in equal_requests(_stopped_by_rejection(session, model)):
        if jobs[0].version in versions:
            _settle(session, model, jobs, has_waited=True)
    retry_pending_publications(session, model)


def open_requests(session: Session, model: Model) -> list[Job]:
    """The jobs whose publication an approver can still bring about."""
    return _jobs(session, model, AWAITING_APPROVAL) + _stopped_by_rejection(session, model)


def cancel_request(session: Session, model: Model, job: Job, actor: str) -> bool:
    """Cancel an ended job's request and all equal ones. False if it has none to cancel."""
    if job not in (open_jobs := open_requests(session, model)):
        codes = [reason.code for reason in job.publication_reasons]
        return job.state == "done" and codes == ["cancelled"]  # a repeat is no error
    for each in open_jobs:
        if (each.version, each.publish_alias) == (job.version, job.publish_alias):
            each.publication_state, each.publication_closed_at = "refused", now()
            each.publication_reasons = [Reason("cancelled", f"{actor} cancelled the request.")]
    events.record(session, "job.cancelled", actor, model, job.version, job=job.key)
    return True


def update_for(session: Session, model: Model, job: Job) -> AliasUpdate:
    assert job.publish_alias is not None
    version = session.get_one(Version, (model.id, job.version))
    return AliasUpdate(session, model, version, job.publish_alias, job.allow_breaking)


def _settle(session: Session, model: Model, jobs: Sequence[Job], *, has_waited: bool) -> bool:
    """Decide equal requests as one. True if they were published."""
    first = jobs[0]
    update = update_for(session, model, first)
    reasons = update.conflicts_since(first.publish_after)
    if not (reasons and has_waited):
        reasons += update.obstacles(None)
    state = request_state(reasons, has_waited=has_waited)
    if reasons and state != first.publication_state and not _repeats_request(session, first, state):
        details = {"alias": first.publish_alias, "reasons": [asdict(reason) for reason in reasons]}
        events.record(
            session, f"publication.{state}", first.author, model, first.version, **details
        )
    for job in jobs:
        job.publication_state, job.publication_reasons = state, reasons
        job.publication_closed_at = now() if has_waited and state == "refused" else None
    if not reasons:
        update.move(first.author)
    return not reasons


def _repeats_request(session: Session, job: Job, state: PublicationState) -> bool:
    """Whether approvers have already been asked for this."""
    equal = select(Job.id).filter_by(
        model_id=job.model_id, version=job.version, publish_alias=job.publish_alias
    )
    waiting = equal.where(AWAITING_APPROVAL).limit(1)
    return state == "awaiting_approval" and session.scalar(waiting) is not None


def _stopped_by_rejection(session: Session, model: Model) -> list[Job]:
    mentions_one = cast(Job.publication_reasons, Text).contains('"rejected"')
    jobs = _jobs(session, model, (Job.publication_state == "refused") & mentions_one)
    return [job for job in jobs if waits_for_lift(job.publication_reasons)]


def _jobs(session: Session, model: Model, which: ColumnElement[bool]) -> list[Job]:
    return list(
        session.scalars(select(Job).where(Job.model_id == model.id, which).order_by(Job.id))
    )


def equal_requests(jobs: Sequence[Job]) -> list[list[Job]]:
    equal = defaultdict(list)
    for job in jobs:
        equal[job.version, job.publish_alias, job.publish_after, job.allow_breaking].append(job)
    return list(equal.values())
