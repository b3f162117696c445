"""Bring a database to this release's schema, or check that it has it.

Only migrating loads Alembic. Checking is cheap, since every start and readiness probe does it.
"""

from functools import cache
from importlib.resources import files

from sqlalchemy import Connection, String, column, func, inspect, select, table

from onnxgate.domain.errors import Unavailable
from onnxgate.store.database import Database

_MIGRATIONS = "onnxgate_migrations"
_MIGRATION_LOCK = 8420
STAMP = table("alembic_version", column("version_num", String))


def migrate(database: Database) -> None:
    """Safe to run twice, and from two machines at once."""
    if database.engine.dialect.name == "sqlite":
        with database.autocommit.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    _usable_revision(database)
    with database.writer.begin() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        upgrade(connection, "head")


def upgrade(connection: Connection, revision: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files(_MIGRATIONS)).replace("%", "%%"))
    command.upgrade(config, revision)


def require_current(database: Database) -> None:
    if _usable_revision(database) != known_revisions()[-1]:
        raise Unavailable(
            "not_migrated", "The database is not at this release's schema. Run `onnxgate migrate`."
        )


@cache
def known_revisions() -> tuple[str, ...]:
    """Oldest first. A migration's file is named for its revision, as in `0001_registry.py`."""
    names = (script.name for script in (files(_MIGRATIONS) / "versions").iterdir())
    return tuple(sorted(name.partition("_")[0] for name in names if name[0].isdigit()))


def revision_of(connection: Connection) -> str | None:
    stamped = inspect(connection).has_table(STAMP.name)
    return connection.scalar(select(STAMP.c.version_num)) if stamped else None


def _usable_revision(database: Database) -> str | None:
    with database.engine.connect() as connection:
        revision = revision_of(connection)
    if revision is not None and revision not in known_revisions():
        raise Unavailable(
            "newer_schema", f"A newer release wrote this database (schema {revision}). Upgrade."
        )
    return revision
