from importlib.resources import files

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import CheckConstraint, inspect, text

from onnxgate.domain.errors import Problem
from onnxgate.store import schema
from onnxgate.store.columns import Base


def test_the_migrations_build_exactly_the_tables(inproc_each_db):
    with inproc_each_db.registry.database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, Base.metadata) == []
        for name, table in Base.metadata.tables.items():
            built = {check["name"] for check in inspect(connection).get_check_constraints(name)}
            assert built == {c.name for c in table.constraints if isinstance(c, CheckConstraint)}


def test_the_files_names_tell_the_revisions_in_alembics_order():
    newest_first = ScriptDirectory(str(files("onnxgate_migrations"))).walk_revisions()

    assert schema.known_revisions()[::-1] == tuple(each.revision for each in newest_first)


def test_a_database_from_a_newer_release_is_left_alone(inproc):
    database = inproc.registry.database
    with database.writer.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(Problem, match="newer release"):
        schema.migrate(database)
