"""Read jobs, and wait for one to end."""

import time

from sqlalchemy import Select, bindparam, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import NotFound
from onnxgate.domain.jobs import ACTIVE_STATES, JobSearch, JobView
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.pools import why_waiting
from onnxgate.domain.publishing import Publication
from onnxgate.registry.catalog.lookup import in_scope
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.workers import running_workers
from onnxgate.registry.paging import newest_first
from onnxgate.store.tables.catalog import Model
from onnxgate.store.tables.jobs import Job

_STATE = select(Job.state).where(Job.key == bindparam("key"))
_MIN_POLL_SECONDS = 0.004
_MAX_POLL_SECONDS = 0.25


def get_job(registry: Registry, actor: Actor, key: str, wait: float = 0) -> JobView:
    """The job, once it has ended or `wait` seconds have passed."""
    with registry.read() as session:
        [view] = _saying_why_they_wait(session, [job_view(*find_job(session, actor, key))])
    started = time.monotonic()
    while not view.ended and (waited := time.monotonic() - started) < wait:
        # The pause grows with the wait, so it never adds more than a small share to it.
        time.sleep(min(max(waited / 50, _MIN_POLL_SECONDS), _MAX_POLL_SECONDS))
        if (row := registry.database.one(_STATE, key=key)) and row[0] not in ACTIVE_STATES:
            break
    return get_job(registry, actor, key) if wait and not view.ended else view


def list_jobs(
    registry: Registry, actor: Actor, search: JobSearch, *, with_failed_verdicts: bool = False
) -> Page[JobView]:
    """`with_failed_verdicts` lets the state `failed` match work that ran, and did not pass."""
    actor.require("reader", search.model)
    query = select(Job).join(Model).where(in_scope(actor, Model.name))
    if search.model:
        query = query.where(Model.name == search.model)
    if search.state == "failed" and with_failed_verdicts:
        query = query.where((Job.state == "failed") | Job.verdict.in_(("failed", "error")))
    elif search.state:
        query = query.where(Job.state == search.state)
    with registry.read() as session:
        return job_page(session, query, search)


def job_page(session: Session, query: Select[Job], page: PageRequest) -> Page[JobView]:
    jobs, cursor = newest_first(session, query, Job.id, page)
    owners = select(Model.id, Model.name).where(Model.id.in_({job.model_id for job in jobs}))
    names = dict(session.execute(owners).all())
    views = [job_view(job, names[job.model_id]) for job in jobs]
    return Page(items=_saying_why_they_wait(session, views), next_cursor=cursor)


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
        pool=job.pool,
        progress=job.progress,
        result=job.result,
        attempts=job.attempt,
        author=job.author,
        created_at=job.created_at,
        started_at=job.started_at,
        finished_at=job.finished_at,
    )


def find_job(session: Session, actor: Actor, key: str) -> tuple[Job, str]:
    row = session.execute(select(Job, Model.name).join(Model).where(Job.key == key)).first()
    if row is None:
        raise NotFound("job_not_found", f"There is no job `{key}`.")
    job, name = row
    actor.require("reader", name)
    return job, name


def _saying_why_they_wait(session: Session, jobs: list[JobView]) -> list[JobView]:
    if queued := [job for job in jobs if job.state == "queued"]:
        pools = {worker.pool for worker in running_workers(session)}
        for job in queued:
            job.progress = why_waiting(job.pool, pools)
    return jobs
