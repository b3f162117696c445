"""The workers that are running, as their heartbeats tell."""

from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.pools import WorkerRuntime, WorkerView
from onnxgate.registry.context import Registry
from onnxgate.store.columns import now
from onnxgate.store.database import upsert
from onnxgate.store.tables.jobs import WorkerHeartbeat

HEARTBEAT_SECONDS = 5
_GONE_AFTER = timedelta(seconds=4 * HEARTBEAT_SECONDS)


def list_workers(registry: Registry, actor: Actor) -> list[WorkerView]:
    actor.require("reader")
    with registry.read() as session:
        return running_workers(session)


def running_workers(session: Session) -> list[WorkerView]:
    """By pool, and then by name."""
    recent = select(WorkerHeartbeat).where(WorkerHeartbeat.seen_at > now() - _GONE_AFTER)
    views = [
        WorkerView(**dict(row.runtime), name=row.worker, seen_at=row.seen_at)
        for row in session.scalars(recent)
        if row.runtime  # which a worker of an earlier release did not record
    ]
    return sorted(views, key=lambda view: (view.pool, view.name))


def record_heartbeat(registry: Registry, worker: str, runtime: WorkerRuntime) -> None:
    with registry.write() as session:
        state = {"seen_at": now(), "runtime": runtime}
        insert = upsert(session, WorkerHeartbeat).values(worker=worker, **state)
        session.execute(insert.on_conflict_do_update(index_elements=["worker"], set_=state))


def remove_heartbeat(registry: Registry, worker: str) -> None:
    """Also forget those that were killed before they could do this."""
    gone = (WorkerHeartbeat.worker == worker) | (WorkerHeartbeat.seen_at < now() - _GONE_AFTER)
    with registry.write() as session:
        session.execute(delete(WorkerHeartbeat).where(gone))
