"""Connections and transactions, the same on SQLite and PostgreSQL."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

from sqlalchemy import URL, Connection, Engine, Row, Select, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import (
    ArgumentError,
    DBAPIError,
    InterfaceError,
    InternalError,
    OperationalError,
)
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session

from onnxgate.domain.errors import Invalid
from onnxgate.settings import Settings
from onnxgate.store.columns import Base
from onnxgate.store.disk import drop_ballast_if_full

DATABASE_UNAVAILABLE = (OperationalError, InterfaceError, InternalError, PoolTimeoutError)
SQLITE_BUSY_SECONDS = 30
_AFTER_COMMIT = "after_commit"


class Database:
    def __init__(self, settings: Settings) -> None:
        url = database_url(settings)
        on_sqlite = url.get_backend_name() == "sqlite"
        self.engine = _engine(url, settings, pool_pre_ping=not on_sqlite)
        # A pool of its own, so that a single query costs one round trip and no change of mode.
        self.autocommit = _engine(
            url, settings, isolation_level="AUTOCOMMIT", pool_reset_on_return=None
        )
        if on_sqlite:
            event.listen(self.engine, "begin", partial(_begin_sqlite, settings))
        event.listen(self.engine, "engine_disposed", lambda _: self.autocommit.dispose())
        self.writer = self.engine.execution_options(writes=True)

    def one(self, query: Select[*tuple[Any, ...]], **values: Any) -> Row[*tuple[Any, ...]] | None:
        """The first row of a single query, with no session and no transaction around it."""

        def fetch() -> Row[*tuple[Any, ...]] | None:
            with self.autocommit.connect() as connection:
                return connection.execute(query, values).first()

        try:
            return fetch()
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
            return fetch()  # the server has restarted since this connection was last used

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine, autoflush=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        with Session(self.writer, expire_on_commit=False) as session:
            with session.begin():
                yield session
            actions = session.info.pop(_AFTER_COMMIT, [])
        for action in actions:
            action()


def after_commit(session: Session, action: Callable[[], object]) -> None:
    session.info.setdefault(_AFTER_COMMIT, []).append(action)


def allow_long_pauses(connection: Connection) -> None:
    """Let this transaction wait for storage, and its queries take any time."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        cast(Any, connection.connection.dbapi_connection).is_patient = True


def upsert(session: Session, table: type[Base]) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    on_sqlite = session.get_bind().dialect.name == "sqlite"
    return sqlite.insert(table) if on_sqlite else postgresql.insert(table)


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir / "registry.db"))
    try:
        url = make_url(settings.database_url)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise Invalid("invalid_setting", "ONNXGATE_DATABASE_URL must be a postgresql:// URL.")
    return url


def _engine(url: URL, settings: Settings, **options: Any) -> Engine:
    compact = partial(json.dumps, separators=(",", ":"))
    if url.get_backend_name() != "sqlite":
        from onnxgate.store.postgres import postgres_engine  # psycopg is slow to import

        timeout = settings.database_timeout_seconds
        return postgres_engine(url, timeout, json_serializer=compact, **options)
    engine = create_engine(
        url,
        json_serializer=compact,
        pool_size=settings.api_threads,
        **options,
        connect_args={"timeout": SQLITE_BUSY_SECONDS},
    )
    event.listen(engine, "connect", partial(_configure_sqlite, settings))
    return engine


def _configure_sqlite(settings: Settings, connection: Any, record: Any) -> None:
    drop_ballast_if_full(settings)  # even a reader may have to create a file
    connection.isolation_level = None
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "case_sensitive_like=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(settings: Settings, connection: Connection) -> None:
    if writes := connection.get_execution_options().get("writes"):
        drop_ballast_if_full(settings)
    # A write lock taken late cannot wait for another writer: it fails at once.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
