"""What every worker does beside its jobs. It is safe for all of them to do it at once."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from onnxgate.registry import Registry
from onnxgate.registry.jobs import leases, queues
from onnxgate.registry.jobs.uploads import UNUSED_UPLOAD_LIFETIME
from onnxgate.store.disk import keep_ballast
from onnxgate_workers.jobs.attempt import FOLDER_PREFIX
from onnxgate_workers.webhooks.sender import dispatch
from onnxgate_workers.worker import runtime_signatures

log = logging.getLogger("onnxgate_workers.housekeeping")  # operators filter logs by this name


def start_housekeeping(registry: Registry) -> None:
    for task, pause in {
        leases.expire_leases_and_uploads: 1.0,
        queues.reroute_queued_jobs: 2.0,
        dispatch: 0.25,
        clear_scratch: 30.0,
    }.items():
        repeat(pause, task, registry)
    repeat(5.0, keep_ballast, registry.settings)


def repeat(pause: float, task: Callable[..., None], *arguments: object) -> None:
    """Do a task again and again, in a thread, for as long as the process lives."""

    def forever() -> None:
        failing = False
        while True:
            try:
                task(*arguments)
                failing = False
            except Exception as error:  # an outage must not end the task, nor flood the log
                if not failing:
                    cause = getattr(error, "orig", error)
                    log.warning("%s fails, and will be tried again: %s", task.__name__, cause)
                failing = True
            time.sleep(pause)

    threading.Thread(target=forever, name=task.__name__, daemon=True).start()


def clear_scratch(registry: Registry) -> None:
    """Remove what killed processes left behind."""
    entries = list(registry.settings.scratch_dir.iterdir())
    running = {f"{FOLDER_PREFIX}{job}-{n}" for job, n in leases.running_attempts(registry)}
    for entry in entries:
        if entry.name.startswith(FOLDER_PREFIX):
            if entry.name not in running:
                shutil.rmtree(entry, ignore_errors=True)
            continue
        with suppress(FileNotFoundError):  # a request has just ended
            if time.time() - entry.stat().st_mtime > UNUSED_UPLOAD_LIFETIME.total_seconds():
                if entry.is_file():
                    entry.unlink()
                elif entry.name.startswith(runtime_signatures.FOLDER_PREFIX):
                    shutil.rmtree(entry, ignore_errors=True)
