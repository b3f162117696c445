"""One Celery worker, which runs one job at a time."""

import warnings
from contextlib import closing

from celery import signals
from celery.exceptions import SecurityWarning
from celery.worker import state

from onnxgate.domain.base import build_validators
from onnxgate.registry import Registry
from onnxgate.settings import Settings
from onnxgate.store.broker import RUN_JOB, celery_app
from onnxgate_workers.housekeeping import start_housekeeping
from onnxgate_workers.sandbox import Sandbox
from onnxgate_workers.tasks import work_through_queue


def run_worker(settings: Settings) -> None:
    with closing(Sandbox(settings)) as sandbox:
        registry = Registry(settings)
        app = celery_app(settings)

        @app.task(name=RUN_JOB)
        def run_job(job: str) -> None:
            work_through_queue(registry, sandbox, _is_stopping)

        signals.setup_logging.connect(_keep_our_logging)
        build_validators()
        start_housekeeping(registry)
        # The work is done in the sandbox's child, so Celery needs no pool. Without one it takes
        # no message while it is busy, and a long job cannot hold up a short one.
        options = ["--pool=solo", "--without-gossip", "--without-mingle", "--without-heartbeat"]
        warnings.filterwarnings("ignore", category=SecurityWarning)  # about pickles, never taken
        app.start(["--quiet", "worker", *options])


def _is_stopping() -> bool:
    return state.should_stop is not None or state.should_terminate is not None


def _keep_our_logging(**_: object) -> None:
    """Celery leaves logging alone if this signal has a receiver."""
