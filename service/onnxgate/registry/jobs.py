"""Read jobs, wait for them, and bring them to their end."""

import time

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from onnxgate.domain.access import Actor
from onnxgate.domain.errors import Conflict, NotFound, Reason
from onnxgate.domain.requests import JobSearch
from onnxgate.domain.views import JobState, JobView, Page, Publication
from onnxgate.registry import events, uploads
from onnxgate.registry.context import Registry
from onnxgate.registry.lookup import lock_model_by_id, newest_first, within_reach
from onnxgate.registry.publishing import publish_for_job
from onnxgate.registry.standing import ACTIVE
from onnxgate.store.columns import now
from onnxgate.store.tables import Job, Model, Report, Upload

_STATE = select(Job.state).where(Job.key == bindparam("key"))
_SHORTEST_PAUSE = 0.004
_LONGEST_PAUSE = 0.25


def get_job(registry: Registry, actor: Actor, key: str, wait: float = 0) -> JobView:
    """The job, once it has ended or `wait` seconds have passed."""
    with registry.read() as session:
        view = job_view(*_find(session, actor, key))
    started = time.monotonic()
    while not view.ended and (waited := time.monotonic() - started) < wait:
        # The pause grows with the wait, so it never adds more than a small share to it.
        time.sleep(min(max(waited / 50, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        if (row := registry.database.one(_STATE, key=key)) and row[0] not in ACTIVE:
            break
    return get_job(registry, actor, key) if wait and not view.ended else view


def list_jobs(registry: Registry, actor: Actor, search: JobSearch) -> Page[JobView]:
    actor.require("reader", search.model)
    query = select(Job).join(Model).where(within_reach(actor, Model.name))
    if search.model:
        query = query.where(Model.name == search.model)
    if search.state:
        query = query.where(Job.state == search.state)
    with registry.read() as session:
        jobs, cursor = newest_first(session, query, Job.id, search)
        owners = select(Model.id, Model.name).where(Model.id.in_({job.model_id for job in jobs}))
        names = dict(session.execute(owners).all())
        return Page(items=[job_view(job, names[job.model_id]) for job in jobs], next_cursor=cursor)


def cancel_job(registry: Registry, actor: Actor, key: str) -> JobView:
    with registry.write() as session:
        job, name = _find(session, actor, key)
        actor.require("writer", name)
        model = lock_model_by_id(session, job.model_id)
        session.refresh(job, with_for_update=True)
        if job.state in ACTIVE:
            stop(registry, session, model, job, "cancelled", None, actor.name)
        elif job.publication_state == "awaiting_approval":
            job.publication_state = "refused"
            job.publication_reasons = [Reason("cancelled", f"{actor.name} cancelled the request.")]
            events.record(session, "job.cancelled", actor.name, model, job.version, job=job.key)
        elif job.state != "cancelled":
            raise Conflict("job_ended", f"The job has already ended: it is {job.state}.")
        return job_view(job, name)


def conclude(session: Session, model: Model, job: Job) -> None:
    """End a job whose work is done, unless its report still waits for check services."""
    report = session.get(Report, job.report_id) if job.report_id else None
    job.lease_until = None
    if report and report.verdict is None:
        job.progress = "Waiting for check services"
        return
    job.verdict = report.verdict if report else job.verdict
    _end(job, "done")
    publish_for_job(session, model, job)


def stop(
    registry: Registry,
    session: Session,
    model: Model,
    job: Job,
    state: JobState,
    error: Reason | None,
    actor: str,
) -> None:
    """End a job that failed or was cancelled. Nothing is published."""
    _end(job, state)
    job.error = error
    if job.publish_alias:
        job.publication_state = "refused"
        job.publication_reasons = [error or Reason("cancelled", f"{actor} cancelled the job.")]
    uploads.discard(registry, session, Upload.job_id == job.key)
    details = {"code": error.code, "detail": error.detail} if error else {}
    events.record(session, f"job.{state}", actor, model, job.version, job=job.key, **details)


def job_view(job: Job, model: str) -> JobView:
    publication = None
    if job.publish_alias and job.publication_state:
        publication = Publication(
            alias=job.publish_alias, state=job.publication_state, reasons=job.publication_reasons
        )
    return JobView(
        id=job.key,
        kind=job.kind,
        state=job.state,
        model=model,
        source_version=job.source_version,
        version=job.version,
        verdict=job.verdict,
        publication=publication,
        error=job.error,
        progress=job.progress,
        result=job.result,
        attempts=job.attempt,
        author=job.author,
        created_at=job.created_at,
        started_at=job.started_at,
        finished_at=job.finished_at,
    )


def _end(job: Job, state: JobState) -> None:
    job.state, job.finished_at, job.lease_until, job.progress = state, now(), None, None


def _find(session: Session, actor: Actor, key: str) -> tuple[Job, str]:
    row = session.execute(select(Job, Model.name).join(Model).where(Job.key == key)).first()
    if row is None:
        raise NotFound("job_not_found", f"There is no job `{key}`.")
    job, name = row
    actor.require("reader", name)
    return job, name
