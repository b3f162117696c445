"""The broker only notifies workers. If a message is lost, a worker finds the job later."""

import logging
import sqlite3
import time
from contextlib import closing
from urllib.parse import parse_qs

from celery import Celery

from onnxgate.domain.errors import Invalid, Unavailable
from onnxgate.domain.pools import DEFAULT_POOL
from onnxgate.settings import Settings

RUN_JOB = "onnxgate.run_job"
QUEUE = "onnxgate"
#: How long a broker that failed is left alone, so that not every request waits for its time-out.
_BACKOFF_SECONDS = 2

log = logging.getLogger(__name__)


def queue_of(pool: str) -> str:
    return QUEUE if pool == DEFAULT_POOL else f"{QUEUE}.{pool}"


def celery_app(settings: Settings, pool: str = DEFAULT_POOL) -> Celery:
    """A worker that runs this app takes messages only from its pool's queue."""
    app = Celery("onnxgate", set_as_current=False, fixups=[])
    app.conf.update(
        task_default_queue=queue_of(pool),
        task_ignore_result=True,
        task_acks_late=False,  # leases, not redelivery, bring back a dead worker's job
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
    )
    if settings.broker_url:
        app.conf.update(
            broker_url=_verifying(settings.broker_url),
            broker_connection_timeout=1,
            broker_transport_options={
                "max_retries": 0,
                "socket_timeout": 1,
                "socket_connect_timeout": 1,
            },
        )
    else:
        app.conf.update(
            broker_url="memory://",  # a placeholder, since a path may hold any character
            broker_transport="onnxgate.store.sqlite_transport:Transport",
            broker_transport_options={"path": str(settings.data_dir / "broker.db")},
        )
    return app


def _verifying(url: str) -> str:
    """Celery checks no certificate unless the URL asks it to."""
    query = url.partition("?")[2]
    if not url.lower().startswith("rediss://") or "ssl_cert_reqs" in parse_qs(query):
        return url
    return f"{url}{'&' if query else '?'}ssl_cert_reqs=required"


class JobNotifier:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._backoff_until = 0.0
        self.app = celery_app(settings)

    def require_known_kind(self) -> None:
        """An unreachable broker can come back, but one of an unknown kind never works."""
        if url := self._settings.broker_url:
            if url.lower().startswith("sentinel"):
                raise Invalid(
                    "invalid_setting",
                    "Redis Sentinel is not supported. Set ONNXGATE_BROKER_URL to one Redis server. "
                    "It needs no failover, because jobs still run while it is down.",
                )
            try:
                with self.app.connection() as connection:
                    connection.get_transport_cls()
            except (KeyError, ValueError):
                raise Invalid(
                    "invalid_setting",
                    "ONNXGATE_BROKER_URL must be a valid redis:// URL.",
                ) from None

    def install(self) -> None:
        """Make the embedded broker's tables, before processes can race to."""
        if self._settings.broker_url is None:
            path = self._settings.data_dir / "broker.db"
            try:
                with closing(sqlite3.connect(path)) as database:
                    database.execute("PRAGMA journal_mode=WAL")
            except sqlite3.DatabaseError as error:
                advice = "It holds no job, and can be deleted while onnxgate is stopped."
                raise Unavailable(
                    "broker_unavailable", f"Cannot use {path}: {error}. {advice}"
                ) from None
            with self.app.connection() as connection:
                self.app.amqp.queues[QUEUE].bind(connection.default_channel).declare()

    def notify(self, job: str, pool: str = DEFAULT_POOL) -> bool:
        if time.monotonic() < self._backoff_until:
            return False
        try:
            self.app.send_task(RUN_JOB, args=[job], queue=queue_of(pool))
        except Exception as error:  # whatever the broker's fault, the job is safe in the database
            log.warning("The broker did not take job %s, so it starts late: %s", job, error)
            self._backoff_until = time.monotonic() + _BACKOFF_SECONDS
            return False
        return True

    def is_reachable(self) -> bool:
        try:
            with self.app.connection() as connection:
                connection.ensure_connection(max_retries=0)
                self.app.amqp.queues[QUEUE].bind(connection.default_channel).queue_declare()
        except Exception:  # each transport has errors of its own
            return False
        return True
