"""kombu's SQLAlchemy transport, tuned for a SQLite file on one machine.

The stock poll takes the write lock and keeps consumed rows, so it can only afford ten polls a
second. This one looks first and deletes what it takes, which makes a hundred cost less.
"""

import json
import sqlite3
from functools import cached_property
from queue import Empty
from typing import Any

from kombu.transport import sqlalchemy as stock
from sqlalchemy import URL, Engine, create_engine

from onnxgate.store.database import SQLITE_BUSY_SECONDS

_OLDEST = """
    SELECT message.id FROM kombu_message AS message
    JOIN kombu_queue AS queue ON queue.id = message.queue_id
    WHERE queue.name = ? ORDER BY message.id LIMIT 1
"""


class Channel(stock.Channel):
    def __init__(self, connection: Any, **options: Any) -> None:
        self._path: str = connection.client.transport_options["path"]
        self._engines = {}  # the stock cache is keyed by host, which a file has none of
        super().__init__(connection, **options)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, SQLITE_BUSY_SECONDS, check_same_thread=False)
        connection.execute(
            "PRAGMA synchronous=NORMAL"
        )  # a power cut loses notifications, never jobs
        return connection

    def _engine_from_config(self) -> Engine:
        return create_engine(URL.create("sqlite", database=self._path), creator=self._connect)

    @cached_property
    def _poller(self) -> sqlite3.Connection:
        return self._connect()

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for (oldest,) in self._poller.execute(_OLDEST, [queue]).fetchall():
            with self._poller:
                taken = self._poller.execute(
                    "DELETE FROM kombu_message WHERE id = ? RETURNING payload", [oldest]
                ).fetchall()
            if taken:
                return json.loads(taken[0][0])
        raise Empty


class Transport(stock.Transport):
    Channel = Channel
    polling_interval = 0.01
    connection_errors = (*stock.Transport.connection_errors, sqlite3.OperationalError)
