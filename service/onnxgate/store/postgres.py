"""Connections to PostgreSQL.

Nothing is kept in a session, neither a setting nor a prepared statement, so that PgBouncer may
give each transaction another one.
"""

import math
import time
from collections.abc import Generator
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event

from onnxgate.store import clock

#: libpq's options, unless the URL has them. They find a dead host even where no timeout applies.
_KEEPALIVES = {"keepalives_idle": "10", "keepalives_interval": "5", "keepalives_count": "3"}
_CONNECT_SECONDS = 5
#: A process that freezes inside a transaction must not hold its model's lock for ever.
_BEGIN_WRITE = (
    "SELECT clock_timestamp(), set_config('idle_in_transaction_session_timeout', '20s', true)"
)


class TimedConnection(psycopg.Connection[Any]):
    """Gives up on a server that says nothing.

    TCP cannot notice that when a proxy or a frozen server still acknowledges every packet.
    """

    timeout_seconds = math.inf
    is_patient = False

    def wait(self, gen: Generator[Any, Any, Any], *arguments: Any, **options: Any) -> Any:
        return super().wait(self._until_silent(gen), *arguments, **options)

    def _until_silent(self, operation: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes an operation when its socket is ready, and else ten times a second."""
        ready, heard_at = None, time.monotonic()
        try:
            while ready or self.is_patient or time.monotonic() - heard_at < self.timeout_seconds:
                if ready:
                    heard_at = time.monotonic()
                ready = yield operation.send(ready)
        except StopIteration as end:
            return end.value
        self.pgconn.finish()
        raise psycopg.OperationalError(f"no answer for {self.timeout_seconds:g} s")


def postgres_engine(url: URL, timeout_seconds: float, **options: Any) -> Engine:
    defaults = _KEEPALIVES | {"connect_timeout": str(_CONNECT_SECONDS)}
    engine = create_engine(
        url.set(query=defaults | dict(url.query)),
        pool_size=6,
        max_overflow=4,
        pool_timeout=min(timeout_seconds, 30),
        **options,
    )

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, arguments: Any, parameters: Any) -> TimedConnection:
        connection = TimedConnection.connect(*arguments, **parameters, prepare_threshold=None)
        connection.timeout_seconds = timeout_seconds
        clock.synchronize(lambda: connection.execute("SELECT clock_timestamp()").fetchall()[0][0])
        connection.rollback()
        return connection

    @event.listens_for(engine, "checkin")
    def end_patience(connection: TimedConnection | None, _: object) -> None:
        if connection:
            connection.is_patient = False

    event.listen(engine, "begin", _begin)
    return engine


def _begin(connection: Connection) -> None:
    if connection.get_execution_options().get("writes"):
        clock.synchronize(lambda: connection.exec_driver_sql(_BEGIN_WRITE).scalar_one())
