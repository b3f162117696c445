"""Which of a registry's parts work now."""

from collections.abc import Callable
from datetime import timedelta
from typing import Literal

from sqlalchemy import delete, func, select
from sqlalchemy.exc import SQLAlchemyError

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Problem, Reason, Unavailable
from onnxgate.registry.context import Registry
from onnxgate.store.columns import now
from onnxgate.store.database import upsert
from onnxgate.store.schema import require_current
from onnxgate.store.tables.jobs import WorkerHeartbeat

HEARTBEAT_SECONDS = 5
_GONE_AFTER = timedelta(seconds=4 * HEARTBEAT_SECONDS)


class Readiness(Record):
    status: Literal["ok", "degraded"]
    reasons: list[Reason]
    """What is down, although requests can be served."""


def readiness(registry: Registry) -> Readiness:
    """Raise if the database or the storage is down. No answer names a host or a path.

    A rollback must work with no broker and no worker, so their loss leaves the API in service.
    """
    faults = [
        *_fault("database", lambda: require_current(registry.database)),
        *_fault("storage", registry.storage.probe),
    ]
    if faults:
        raise Unavailable(faults[0].code, " ".join(fault.detail for fault in faults), faults)
    if not registry.notifier.is_reachable():
        faults.append(
            Reason("broker_unavailable", "The broker is unreachable, so jobs start late.")
        )
    if not live_workers(registry):
        faults.append(Reason("no_workers", "No worker is running, so jobs wait."))
    return Readiness(status="degraded" if faults else "ok", reasons=faults)


def live_workers(registry: Registry) -> int:
    recent = select(func.count()).where(WorkerHeartbeat.seen_at > now() - _GONE_AFTER)
    row = registry.database.one(recent)
    return int(row[0]) if row else 0


def record_heartbeat(registry: Registry, worker: str) -> None:
    with registry.write() as session:
        insert = upsert(session, WorkerHeartbeat).values(worker=worker, seen_at=now())
        session.execute(
            insert.on_conflict_do_update(index_elements=["worker"], set_={"seen_at": now()})
        )


def remove_heartbeat(registry: Registry, worker: str) -> None:
    """Also forget those that were killed before they could do this."""
    gone = (WorkerHeartbeat.worker == worker) | (WorkerHeartbeat.seen_at < now() - _GONE_AFTER)
    with registry.write() as session:
        session.execute(delete(WorkerHeartbeat).where(gone))


def _fault(part: str, probe: Callable[[], None]) -> list[Reason]:
    try:
        probe()
    except (Problem, SQLAlchemyError, OSError) as error:
        if isinstance(error, Problem) and part == "database":
            return [Reason(error.code, error.detail)]
        return [Reason(f"{part}_unavailable", f"The {part} cannot be used.")]
    return []
