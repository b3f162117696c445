"""Claim jobs and see each to its end, holding its lease meanwhile."""

import errno
import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy.exc import DBAPIError, InterfaceError, InternalError, OperationalError

from onnxgate.domain.errors import Problem, Reason, Unavailable
from onnxgate.registry import Registry, leases
from onnxgate.registry.leases import Lease, LeaseLost
from onnxgate_workers.pipelines import carry_out
from onnxgate_workers.pipelines.attempt import Attempt
from onnxgate_workers.sandbox import Interrupted, Sandbox

_HEARTBEAT_SECONDS = 0.5
_DATABASE_IS_AWAY = (OperationalError, InterfaceError, InternalError)

log = logging.getLogger(__name__)


def work_through_queue(registry: Registry, sandbox: Sandbox, stopping: Callable[[], bool]) -> None:
    """A ring names a job, but the oldest goes first: the database is the queue."""
    try:
        while not stopping() and (lease := leases.claim(registry)):
            with suppress(LeaseLost):
                _run(registry, sandbox, lease)
    except _DATABASE_IS_AWAY as error:
        log.warning("The database is away, and the sweeper will requeue any job: %s", error.orig)


def _run(registry: Registry, sandbox: Sandbox, lease: Lease) -> None:
    log.info("Job %s (%s) starts attempt %d", lease.job, lease.kind, lease.attempt)
    try:
        with Attempt(registry, sandbox, lease) as attempt:
            threading.Thread(target=_hold_lease, args=[attempt], daemon=True).start()
            carry_out(attempt)
    except (LeaseLost, *_DATABASE_IS_AWAY):
        raise
    except (Interrupted, Unavailable) as cause:
        log.warning("Job %s was interrupted: %s", lease.job, cause)
        leases.release(registry, lease, str(cause))
    except Exception as error:
        leases.fail(registry, lease, _reason(lease, error))
    else:
        leases.finish(registry, lease)
        log.info("Job %s is done", lease.job)


def _reason(lease: Lease, error: Exception) -> Reason:
    if isinstance(error, Problem):
        log.info("Job %s failed: %s", lease.job, error.code)
        return Reason(error.code, error.detail)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Reason("disk_full", "The disk is full. Free some space, and try again.")
    log.error("Job %s broke", lease.job, exc_info=error)
    return Reason("internal_error", f"The worker broke ({type(error).__name__}). See its log.")


def _hold_lease(attempt: Attempt) -> None:
    """Renew the lease until the attempt ends, and stop the attempt if the lease is lost."""
    registry = attempt.registry
    while not attempt.stop.wait(min(_HEARTBEAT_SECONDS, registry.settings.lease_seconds / 4)):
        with suppress(DBAPIError):  # the next beat may find the database again
            if not leases.renew(registry, attempt.lease, attempt.stage):
                attempt.stop.set()
