"""Companion files, and versions of several graphs."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for table, column, default in (
        ("versions", "companions", "[]"),
        ("versions", "parts", "[]"),
        ("reports", "graphs", "{}"),
    ):
        kind = sa.JSON(none_as_null=True)
        op.add_column(table, sa.Column(column, kind, nullable=False, server_default=default))
    for table in ("golden_sets", "exports"):
        op.add_column(table, sa.Column("graph", sa.Text(), nullable=False, server_default="model"))
    op.add_column(
        "versions", sa.Column("graphs_digest", sa.Text(), nullable=False, server_default="unknown")
    )
    op.add_column("versions", sa.Column("extends", sa.Text()))
    op.create_index(op.f("ix_versions_model_id_extends"), "versions", ["model_id", "extends"])
    op.execute("UPDATE versions SET graphs_digest = digest")
    op.create_index(
        op.f("ix_versions_model_id_graphs_digest"), "versions", ["model_id", "graphs_digest"]
    )
