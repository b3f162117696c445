"""Which of a registry's parts work now."""

from collections.abc import Callable
from typing import Literal

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Problem, Reason, Unavailable
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs.workers import running_workers
from onnxgate.store.disk import is_nearly_full
from onnxgate.store.schema import require_current
from onnxgate.store.tables.jobs import Job


class Readiness(Record):
    status: Literal["ok", "degraded"]
    reasons: list[Reason]
    """What is down, although requests can be served."""


def readiness(registry: Registry) -> Readiness:
    """Raise if the database or the storage is down. No answer names a host or a path.

    A rollback must work with no broker, no worker or a full disk, so the API stays in service.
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
    if is_nearly_full(registry.settings):
        faults.append(Reason("disk_full", "The disk is full or nearly so, and uploads will stop."))
    faults += _missing_workers(registry)
    return Readiness(status="degraded" if faults else "ok", reasons=faults)


def live_workers(registry: Registry) -> int:
    with registry.read() as session:
        return len(running_workers(session))


def _missing_workers(registry: Registry) -> list[Reason]:
    with registry.read() as session:
        if not (pools := {worker.pool for worker in running_workers(session)}):
            return [Reason("no_workers", "No worker is running, so jobs wait.")]
        stuck = select(Job.id).where(Job.state == "queued", Job.pool.not_in(pools))
        if session.scalar(stuck.limit(1)):
            return [Reason("no_workers", "Jobs wait in a pool that has no worker.")]
    return []


def _fault(part: str, probe: Callable[[], None]) -> list[Reason]:
    try:
        probe()
    except (Problem, SQLAlchemyError, OSError) as error:
        if isinstance(error, Problem) and part == "database":
            return [Reason(error.code, error.detail)]
        return [Reason(f"{part}_unavailable", f"The {part} cannot be used.")]
    return []
