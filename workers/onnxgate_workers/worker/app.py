"""One Celery worker, which runs one job at a time.

Celery has a thread of its own, and the main thread keeps the signals. Celery's own handling
would wait for a job without limit, and for a broker that is down.
"""

import logging
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from celery.worker import WorkController, state

from onnxgate.domain.base import build_validators
from onnxgate.domain.pools import DEFAULT_POOL, WorkerRuntime
from onnxgate.lifetime import finish_loading
from onnxgate.registry import Registry
from onnxgate.registry.jobs import leases, workers
from onnxgate.registry.jobs.leases import Lease, LeaseLost
from onnxgate.settings import Settings
from onnxgate.store.broker import RUN_JOB, celery_app
from onnxgate.store.database import DATABASE_UNAVAILABLE
from onnxgate_workers.engine.calls import INSTALLATION, InstallationRequest
from onnxgate_workers.sandbox import Sandbox
from onnxgate_workers.worker.housekeeping import repeat, start_housekeeping
from onnxgate_workers.worker.runtime_signatures import SignatureRecorder
from onnxgate_workers.worker.tasks import run_queued_jobs

#: In the data folder. It is touched every few seconds, for a liveness probe.
ALIVE_FILE = "worker.alive"
_WAIT_SECONDS = 0.05
_POLL_SECONDS = 1
_OUTAGE_PAUSE_SECONDS = 1
_CLEANUP_SECONDS = 2

log = logging.getLogger("onnxgate_workers.worker")  # operators filter logs by this name


def run_worker(settings: Settings, pool: str = DEFAULT_POOL) -> NoReturn:
    status = _Worker(settings, pool).run()
    if sys.stdout:
        sys.stdout.flush()
    os._exit(status)  # a thread may still be busy with the job that was handed back


class _Worker:
    def __init__(self, settings: Settings, pool: str) -> None:
        self._pool = pool
        self._runtime: WorkerRuntime | None = None
        self._signals = 0
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._count_signal)
        self._registry = Registry(settings)
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._busy = threading.Lock()
        self._lease: Lease | None = None
        self._stopping = False
        self._controller = self._celery()
        build_validators()
        finish_loading()
        self._sandbox = Sandbox(settings)  # last, because warming it keeps a core busy

    def run(self) -> int:
        consumer = threading.Thread(target=self._controller.start, daemon=True)
        consumer.start()
        start_housekeeping(self._registry)
        repeat(_POLL_SECONDS, self._take_overdue)
        if self._pool == DEFAULT_POOL:  # another pool's onnxruntime may not load every model
            recorder = SignatureRecorder(self._registry, self._sandbox)
            repeat(_POLL_SECONDS, recorder.record_signatures)
        repeat(workers.HEARTBEAT_SECONDS, self._heartbeat)
        while not self._signals and consumer.is_alive():
            time.sleep(_WAIT_SECONDS)
        self._drain()
        return 0 if self._signals else 1

    def _celery(self) -> WorkController:
        app = celery_app(self._registry.settings, self._pool)

        @app.task(name=RUN_JOB)
        def run_job(job: str) -> None:
            self._work()

        # The work is done in the sandbox's child, so Celery needs no pool. Without one it takes
        # no message while it is busy, and a long job cannot hold up a short one.
        return WorkController(
            app, pool_cls="solo", without_gossip=True, without_mingle=True, without_heartbeat=True
        )

    def _work(self) -> None:
        with self._busy:
            if not run_queued_jobs(
                self._registry,
                self._sandbox,
                lambda: self._stopping,
                self._remember,
                pool=self._pool,
                providers=self._providers,
            ):
                time.sleep(_OUTAGE_PAUSE_SECONDS)

    def _remember(self, lease: Lease) -> None:
        self._lease = lease

    def _take_overdue(self) -> None:
        is_idle = not self._busy.locked()
        if is_idle and leases.has_overdue_job(self._registry, self._pool, self._providers):
            self._work()

    def _heartbeat(self) -> None:
        with suppress(OSError):  # a full disk is not fixed by a restart
            (self._registry.settings.data_dir / ALIVE_FILE).touch()
        self._runtime = self._runtime or self._describe_runtime()
        if not self._stopping:
            workers.record_heartbeat(self._registry, self._name, self._runtime)

    def _describe_runtime(self) -> WorkerRuntime:
        request, never = InstallationRequest(pool=self._pool), threading.Event()
        with TemporaryDirectory(dir=self._registry.settings.scratch_dir) as folder:
            return self._sandbox.run(
                INSTALLATION, request, Path(folder), progress=lambda _: None, stop=never
            )

    @property
    def _providers(self) -> list[str]:
        return self._runtime.providers if self._runtime else []

    def _drain(self) -> None:
        """Give the job `drain_seconds` to end, unless a second signal comes."""
        self._stopping = True
        state.should_stop = os.EX_OK  # type: ignore[assignment]  # Celery takes no more messages
        seconds = self._registry.settings.drain_seconds
        log.info("Stopping. A running job gets %g s to end", seconds)
        deadline = time.monotonic() + seconds
        while self._busy.locked() and self._signals < 2 and time.monotonic() < deadline:
            time.sleep(_WAIT_SECONDS)
        cleanup = threading.Thread(target=self._clean_up, daemon=True)
        cleanup.start()
        cleanup.join(_CLEANUP_SECONDS)  # a database that hangs must not keep the process

    def _clean_up(self) -> None:
        with suppress(*DATABASE_UNAVAILABLE):
            with suppress(LeaseLost):
                if lease := self._lease:
                    leases.requeue_uncounted(self._registry, lease)
                    log.info("Handed the job back", extra={"fields": {"job": lease.job}})
            workers.remove_heartbeat(self._registry, self._name)
        self._sandbox.close()

    def _count_signal(self, *_: object) -> None:
        self._signals += 1
