"""Who may work on a job. Every write of a worker is fenced by its attempt's number."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Select, func, select, update
from sqlalchemy.orm import Session

from onnxgate.domain.auth import SYSTEM
from onnxgate.domain.errors import Reason, Unavailable
from onnxgate.domain.job_kinds import JobKind
from onnxgate.domain.pools import DEFAULT_POOL
from onnxgate.registry.catalog.lookup import lock_model_by_id
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs import lifecycle, queues, uploads
from onnxgate.store.columns import now
from onnxgate.store.database import upsert
from onnxgate.store.tables.catalog import Model, Version
from onnxgate.store.tables.jobs import Job, UncountedAttempts, Upload

_OVERDUE_AFTER = timedelta(seconds=2)


class LeaseLost(Exception):
    """The job was cancelled, or has gone to another worker."""


@dataclass(frozen=True)
class Lease:
    job: str
    attempt: int
    kind: JobKind
    model_id: int
    graph: str | None = None
    """The graph that is being worked on. What a worker reads of any version is that graph alone."""

    @property
    def is_valid(self) -> ColumnElement[bool]:
        mine = (Job.key == self.job) & (Job.attempt == self.attempt)
        return mine & (Job.state == "running") & Job.lease_until.is_not(None)


def claim(
    registry: Registry, pool: str = DEFAULT_POOL, providers: Collection[str] = ()
) -> Lease | None:
    """Take the job whose turn it is, among those that a worker may run."""
    first = _queued_for(pool, providers).order_by(Job.turn, Job.id)
    if registry.database.one(first) is None:
        return None
    free = first.with_for_update(skip_locked=True).scalar_subquery()
    with registry.database.writer.begin() as connection:  # which synchronizes the clock
        statement = (
            update(Job)
            .where(Job.id == free, Job.state == "queued")
            .values(
                state="running",
                attempt=Job.attempt + 1,
                lease_until=_lease_end(registry),
                started_at=func.coalesce(Job.started_at, now()),
            )
            .returning(Job.key, Job.attempt, Job.kind, Job.model_id)
        )
        row = connection.execute(statement).first()
    return Lease(*row) if row else None


def renew(registry: Registry, lease: Lease, progress: str | None) -> bool:
    statement = update(Job).where(lease.is_valid)
    with registry.database.writer.begin() as connection:
        values = {"lease_until": _lease_end(registry), "progress": progress}
        return bool(connection.execute(statement.values(values)).rowcount)


@contextmanager
def leased_transaction(registry: Registry, lease: Lease) -> Iterator[tuple[Session, Model, Job]]:
    """A transaction that commits only if the lease is still valid."""
    with registry.write() as session:
        model = lock_model_by_id(session, lease.model_id)
        if (job := session.scalar(select(Job).where(lease.is_valid).with_for_update())) is None:
            raise LeaseLost
        before = job.version
        yield session, model, job
        if job.version not in (before, None):
            _require_undeleted(session.get_one(Version, (model.id, job.version)))


def finish(registry: Registry, lease: Lease) -> None:
    with leased_transaction(registry, lease) as (session, model, job):
        lifecycle.finish_job(session, model, job)


def fail(registry: Registry, lease: Lease, error: Reason) -> None:
    with leased_transaction(registry, lease) as (session, model, job):
        lifecycle.abort_job(registry, session, model, job, "failed", error, job.author)


def requeue(registry: Registry, lease: Lease, cause: str) -> None:
    """Give up an attempt that was interrupted from outside. It counts towards the limit."""
    with leased_transaction(registry, lease) as (session, model, job):
        _requeue(registry, session, model, job, cause)


def requeue_uncounted(registry: Registry, lease: Lease) -> None:
    """Give up an attempt without counting it, because its end says nothing of the job."""
    with leased_transaction(registry, lease) as (session, model, job):
        insert = upsert(session, UncountedAttempts).values(job_id=job.key, count=1)
        one_more = {"count": UncountedAttempts.count + 1}
        session.execute(insert.on_conflict_do_update(index_elements=["job_id"], set_=one_more))
        _queue_again(registry, session, model, job)


def expire_leases_and_uploads(registry: Registry) -> None:
    """Requeue jobs whose lease has expired, and drop abandoned uploads."""
    requeue_expired(registry)
    if registry.database.one(select(Upload.key).where(uploads.abandoned()).limit(1)):
        with registry.write() as session:
            uploads.discard(registry, session, uploads.abandoned())


def requeue_expired(registry: Registry) -> None:
    with registry.read() as session:
        overdue = session.execute(select(Job.id, Job.model_id).where(_expired())).all()
    for job_id, model_id in overdue:
        with registry.write() as session:
            model = lock_model_by_id(session, model_id)
            if job := session.scalar(
                select(Job).where(Job.id == job_id, _expired()).with_for_update()
            ):
                _requeue(registry, session, model, job, "Its worker stopped responding.")


def has_overdue_job(registry: Registry, pool: str, providers: Collection[str]) -> bool:
    """Whether a job's notification seems lost, as it is when the broker is down or was emptied."""
    waiting = _queued_for(pool, providers).where(Job.notified_at < now() - _OVERDUE_AFTER)
    return registry.database.one(waiting) is not None


def running_attempts(registry: Registry) -> set[tuple[str, int]]:
    """The attempts that may still write."""
    leased = (Job.state == "running") & Job.lease_until.is_not(None)
    with registry.read() as session:
        rows = session.execute(select(Job.key, Job.attempt).where(leased))
        return {(key, attempt) for key, attempt in rows}


def _requeue(registry: Registry, session: Session, model: Model, job: Job, cause: str) -> None:
    uncounted = session.get(UncountedAttempts, job.key)
    if job.attempt - (uncounted.count if uncounted else 0) < registry.settings.max_attempts:
        _queue_again(registry, session, model, job)
        return
    error = Reason("gave_up", f"The job was started {job.attempt} times and never ended. {cause}")
    lifecycle.abort_job(registry, session, model, job, "failed", error, SYSTEM.name)


def _queue_again(registry: Registry, session: Session, model: Model, job: Job) -> None:
    job.lease_until = job.progress = None
    queues.enqueue(registry, session, model, job)


def _queued_for(pool: str, providers: Collection[str]) -> Select[int]:
    can_run = Job.provider.is_(None) | Job.provider.in_(providers)
    return select(Job.id).where(Job.state == "queued", Job.pool == pool, can_run).limit(1)


def _require_undeleted(version: Version) -> None:
    """A job may be about to reuse a version that is then deleted. Its next attempt makes one."""
    if version.deleted_at:
        raise Unavailable("version_deleted", f"Version {version.number} was deleted meanwhile.")


def _expired() -> ColumnElement[bool]:
    return (Job.state == "running") & (Job.lease_until < now())


def _lease_end(registry: Registry) -> datetime:
    return now() + timedelta(seconds=registry.settings.lease_seconds)
