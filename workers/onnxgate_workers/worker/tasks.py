"""Claim jobs and run each to its end, renewing its lease meanwhile."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from onnxgate.domain.errors import Problem, Reason, Unavailable, is_disk_full
from onnxgate.domain.pools import DEFAULT_POOL
from onnxgate.logs import logging_with
from onnxgate.registry import Registry
from onnxgate.registry.jobs import leases
from onnxgate.registry.jobs.leases import Lease, LeaseLost
from onnxgate.registry.jobs.queues import Rerouted
from onnxgate.store.database import DATABASE_UNAVAILABLE
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.jobs.kinds import run_job
from onnxgate_workers.sandbox import Interrupted, Sandbox

_HEARTBEAT_SECONDS = 0.5

log = logging.getLogger("onnxgate_workers.tasks")  # operators filter logs by this name


def run_queued_jobs(
    registry: Registry,
    sandbox: Sandbox,
    stopping: Callable[[], bool],
    claimed: Callable[[Lease], object] = lambda _: None,
    *,
    pool: str = DEFAULT_POOL,
    providers: Collection[str] = (),
) -> bool:
    """The broker's message names a job, but the database says whose turn it is.

    False if an outage ended the work, so that the next try should wait.
    """
    try:
        while not stopping() and (lease := leases.claim(registry, pool, providers)):
            claimed(lease)
            with logging_with(job=lease.job, attempt=lease.attempt):
                try:
                    _run(registry, sandbox, lease)
                except LeaseLost:
                    log.info("The job was cancelled, or has gone to another worker")
    except DATABASE_UNAVAILABLE as error:
        cause = getattr(error, "orig", error)
        log.warning("The database is unavailable, and the sweeper will requeue any job: %s", cause)
        return False
    except Unavailable:
        return False
    return True


def _run(registry: Registry, sandbox: Sandbox, lease: Lease) -> None:
    log.info("The %s job starts", lease.kind)
    started = time.monotonic()
    try:
        with Attempt(registry, sandbox, lease) as attempt:
            threading.Thread(target=_renew_lease, args=[attempt], daemon=True).start()
            run_job(attempt)
    except Rerouted:
        log.info("The job belongs to other workers now")
        leases.requeue_uncounted(registry, lease)
    except (Interrupted, Unavailable) as cause:
        log.warning("The job was interrupted: %s", cause)
        if isinstance(outage := cause.__cause__ or cause, Unavailable):
            leases.requeue_uncounted(registry, lease)
            raise outage from None
        leases.requeue(registry, lease, str(cause))
    except Exception as error:
        if isinstance(error, (LeaseLost, *DATABASE_UNAVAILABLE)) and not is_disk_full(error):
            raise
        # A worker that was paused and finds its folder cleared has only lost its lease.
        leases.fail(registry, lease, reason := _reason(error))
        unexpected = error if reason.code == "internal_error" else None
        level = logging.ERROR if unexpected else logging.INFO
        log.log(level, "The job failed: %s", reason.code, exc_info=unexpected)
    else:
        leases.finish(registry, lease)
        took = {"ms": round((time.monotonic() - started) * 1000, 1)}
        log.info("The job is done", extra={"fields": took})


def _reason(error: Exception) -> Reason:
    if isinstance(error, Problem):
        return Reason(error.code, error.detail)
    if is_disk_full(error):
        return Reason("disk_full", "The disk is full. Free some space, and try again.")
    return Reason(
        "internal_error", f"The worker had an internal error ({type(error).__name__}). See its log."
    )


def _renew_lease(attempt: Attempt) -> None:
    """Renew the lease until the attempt ends, and stop the attempt if the lease is lost."""
    registry = attempt.registry
    while not attempt.stop.wait(min(_HEARTBEAT_SECONDS, registry.settings.lease_seconds / 4)):
        with suppress(SQLAlchemyError):  # the next beat may find the database again
            if not leases.renew(registry, attempt.lease, attempt.stage):
                attempt.stop.set()
