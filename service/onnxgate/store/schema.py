"""Bring a database to this release's schema, or tell that it is not there."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import func, select

from onnxgate.domain.errors import Unavailable
from onnxgate.store.database import Database

_MIGRATION_LOCK = 8420


def alembic_config() -> Config:
    config = Config()
    location = str(files("onnxgate_migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    """Safe to run twice, and from two machines at once."""
    if database.engine.dialect.name == "sqlite":
        with database.autocommit.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    _refuse_newer(_revision(database))
    with database.writer.begin() as connection:
        if connection.dialect.name == "postgresql":
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config = alembic_config()
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def require_current(database: Database) -> None:
    revision = _revision(database)
    _refuse_newer(revision)
    if revision != ScriptDirectory.from_config(alembic_config()).get_current_head():
        raise Unavailable(
            "not_migrated", "The database is not at this release's schema. Run `onnxgate migrate`."
        )


def _revision(database: Database) -> str | None:
    with database.engine.connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


def _refuse_newer(revision: str | None) -> None:
    known = {
        each.revision for each in ScriptDirectory.from_config(alembic_config()).walk_revisions()
    }
    if revision is not None and revision not in known:
        raise Unavailable(
            "newer_schema", f"A newer release wrote this database (schema {revision}). Upgrade."
        )
