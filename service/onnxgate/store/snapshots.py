"""Write every table to files, and load them into either kind of database.

Tables are found by reflection, so a new one needs nothing here, and an old backup is loaded at its
own schema and migrated like any other database.
"""

import base64
import gzip
import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import JSON, Connection, DateTime, LargeBinary, MetaData, Table, func, select
from sqlalchemy.exc import DataError

from onnxgate.domain.errors import Conflict, Invalid
from onnxgate.store import schema
from onnxgate.store.columns import UtcTimestamp
from onnxgate.store.database import Database, allow_long_pauses
from onnxgate.store.storage.base import sha256_of

_ROWS_AT_ONCE = 500


@contextmanager
def consistent_read(database: Database) -> Iterator[Connection]:
    """A connection that sees no later commit, and holds up no writer."""
    with database.engine.connect() as connection:
        if connection.dialect.name == "postgresql":
            connection.execution_options(isolation_level="REPEATABLE READ")
        with connection.begin():
            allow_long_pauses(connection)
            yield connection


def dump(connection: Connection, folder: Path) -> tuple[str, dict[str, str]]:
    """Give the schema's revision, and the SHA-256 of each table's file."""
    digests = {}
    for table in _tables(connection):
        # In key order, a row comes after any row of its own table that it refers to.
        query = select(table).order_by(*table.primary_key)
        with file_of(folder, table.name).open("wb") as file:
            with gzip.open(file, "wt", compresslevel=3) as lines:
                for row in connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)):
                    lines.write(json.dumps(row._asdict(), default=_as_text) + "\n")
            file.flush()
            os.fsync(file.fileno())
        digests[table.name] = sha256_of(file_of(folder, table.name)) or ""
    return schema.revision_of(connection) or "", digests


def require_empty(database: Database, revision: str, names: Collection[str]) -> None:
    with database.engine.connect() as connection:
        _require_empty(connection, revision, names)


def load(database: Database, revision: str, folder: Path, names: Collection[str]) -> None:
    """Make the schema of `revision` and fill it, in one transaction."""
    with database.writer.begin() as connection:
        allow_long_pauses(connection)
        _require_empty(connection, revision, names)
        schema.upgrade(connection, revision)
        for table in (table for table in _tables(connection) if table.name in names):
            rows = _rows(table, file_of(folder, table.name))
            while batch := list(islice(rows, _ROWS_AT_ONCE)):
                try:
                    connection.execute(table.insert(), batch)
                except DataError as error:
                    what = f"This database cannot hold a row of `{table.name}`: {error.orig}"
                    raise Invalid("unfit_backup", what) from None
            _resume_numbering(connection, table)


def file_of(folder: Path, table: str) -> Path:
    return folder / f"{table}.jsonl.gz"


def _require_empty(connection: Connection, revision: str, names: Collection[str]) -> None:
    if revision not in schema.known_revisions():
        raise Invalid("newer_backup", f"A newer release wrote this backup (schema {revision}).")
    advice = "Restore into a new data folder, or a new PostgreSQL database."
    for table in _tables(connection):
        if table.name in names and connection.execute(select(1).select_from(table).limit(1)).all():
            raise Conflict("not_empty", f"The database has rows in `{table.name}`. {advice}")
    if (current := schema.revision_of(connection)) not in (None, revision):
        raise Conflict(
            "not_empty",
            f"The database is at schema {current}, and the backup at {revision}. {advice}",
        )


def _tables(connection: Connection) -> list[Table]:
    """Each comes after those that it refers to."""
    metadata = MetaData()
    metadata.reflect(connection)
    for column in (column for table in metadata.tables.values() for column in table.columns):
        if isinstance(column.type, JSON):
            column.type = JSON(none_as_null=True)
        elif isinstance(column.type, DateTime):
            column.type = UtcTimestamp()
    return [table for table in metadata.sorted_tables if table.name != schema.STAMP.name]


def _as_text(value: datetime | bytes) -> str:
    return value.isoformat() if isinstance(value, datetime) else base64.b64encode(value).decode()


def _rows(table: Table, path: Path) -> Iterator[dict[str, Any]]:
    parsers: dict[str, Callable[[str], object]] = {
        column.name: datetime.fromisoformat
        if isinstance(column.type, UtcTimestamp)
        else base64.b64decode
        for column in table.columns
        if isinstance(column.type, UtcTimestamp | LargeBinary)
    }
    with gzip.open(path, "rt") as lines:
        for row in map(json.loads, lines):
            yield row | {
                name: parse(row[name]) for name, parse in parsers.items() if row[name] is not None
            }


def _resume_numbering(connection: Connection, table: Table) -> None:
    if connection.dialect.name == "postgresql":
        for column in (column for column in table.primary_key if column.autoincrement is True):
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            connection.execute(select(func.setval(sequence, func.max(column))))
