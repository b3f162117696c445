"""Who may work on a job. Every write of a worker is fenced by its attempt's number."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, exists, func, select, update
from sqlalchemy.orm import Session

from onnxgate.domain.access import SYSTEM
from onnxgate.domain.errors import Reason
from onnxgate.domain.views import JobKind
from onnxgate.registry import jobs, uploads
from onnxgate.registry.context import Registry
from onnxgate.registry.lookup import lock_model_by_id
from onnxgate.store.columns import now
from onnxgate.store.tables import Job, Model

_RING_AGAIN_AFTER = timedelta(seconds=3)
_RUNG_AT_ONCE = 16  # enough to wake workers, who then empty the queue by themselves


class LeaseLost(Exception):
    """The job was cancelled, or has gone to another worker."""


@dataclass(frozen=True)
class Lease:
    job: str
    attempt: int
    kind: JobKind
    model_id: int

    @property
    def holds(self) -> ColumnElement[bool]:
        mine = (Job.key == self.job) & (Job.attempt == self.attempt)
        return mine & (Job.state == "running") & Job.lease_until.is_not(None)


def claim(registry: Registry) -> Lease | None:
    """Take the oldest queued job."""
    oldest = select(Job.id).where(Job.state == "queued").order_by(Job.id).limit(1)
    if registry.database.one(oldest) is None:
        return None
    free = oldest.with_for_update(skip_locked=True).scalar_subquery()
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
    with registry.database.writer.begin() as connection:
        row = connection.execute(statement).first()
    return Lease(*row) if row else None


def renew(registry: Registry, lease: Lease, progress: str | None) -> bool:
    statement = update(Job).where(lease.holds)
    with registry.database.writer.begin() as connection:
        values = {"lease_until": _lease_end(registry), "progress": progress}
        return bool(connection.execute(statement.values(values)).rowcount)


@contextmanager
def holding(registry: Registry, lease: Lease) -> Iterator[tuple[Session, Model, Job]]:
    """A transaction that commits only if the lease still holds."""
    with registry.write() as session:
        model = lock_model_by_id(session, lease.model_id)
        if (job := session.scalar(select(Job).where(lease.holds).with_for_update())) is None:
            raise LeaseLost
        yield session, model, job


def finish(registry: Registry, lease: Lease) -> None:
    with holding(registry, lease) as (session, model, job):
        jobs.conclude(session, model, job)


def fail(registry: Registry, lease: Lease, error: Reason) -> None:
    with holding(registry, lease) as (session, model, job):
        jobs.stop(registry, session, model, job, "failed", error, job.author)


def release(registry: Registry, lease: Lease, cause: str) -> None:
    """Give up an attempt that was interrupted through no fault of the job's."""
    with holding(registry, lease) as (session, model, job):
        _requeue(registry, session, model, job, cause)


def sweep(registry: Registry) -> None:
    """Requeue the jobs of silent workers, ring for forgotten ones, and drop abandoned uploads."""
    expired = (Job.state == "running") & (Job.lease_until < now())
    forgotten = (Job.state == "queued") & (Job.rung_at < now() - _RING_AGAIN_AFTER)
    with registry.read() as session:
        silent = session.execute(select(Job.id, Job.model_id).where(expired)).all()
        has_abandoned = session.scalar(select(exists().where(uploads.abandoned())))
    for job_id, model_id in silent:
        with registry.write() as session:
            model = lock_model_by_id(session, model_id)
            if job := session.scalar(
                select(Job).where(Job.id == job_id, expired).with_for_update()
            ):
                _requeue(registry, session, model, job, "Its worker fell silent.")
    if has_abandoned:
        with registry.write() as session:
            uploads.discard(registry, session, uploads.abandoned())

    head = select(Job.id).where(Job.state == "queued").order_by(Job.id).limit(_RUNG_AT_ONCE)
    due = forgotten & Job.id.in_(head)
    if registry.database.one(select(Job.id).where(due)):
        free = select(Job.id).where(due).with_for_update(skip_locked=True)
        with registry.database.writer.begin() as connection:
            ringing = update(Job).where(Job.id.in_(free)).values(rung_at=now()).returning(Job.key)
            keys = connection.scalars(ringing).all()
        for key in keys:
            if not registry.doorbell.ring(key):
                break


def running_attempts(registry: Registry) -> set[tuple[str, int]]:
    with registry.read() as session:
        rows = session.execute(select(Job.key, Job.attempt).where(Job.state == "running"))
        return {(key, attempt) for key, attempt in rows}


def _requeue(registry: Registry, session: Session, model: Model, job: Job, cause: str) -> None:
    if job.attempt < registry.settings.max_attempts:
        job.state, job.lease_until, job.progress = "queued", None, None
        job.rung_at = now() - _RING_AGAIN_AFTER
        return
    error = Reason("gave_up", f"The job was started {job.attempt} times and never ended. {cause}")
    jobs.stop(registry, session, model, job, "failed", error, SYSTEM.name)


def _lease_end(registry: Registry) -> datetime:
    return now() + timedelta(seconds=registry.settings.lease_seconds)
