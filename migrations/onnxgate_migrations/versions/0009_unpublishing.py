"""Unpublished aliases, deleted models, and the warnings that a move of an alias gave."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("aliases", sa.Column("unpublished_at", sa.DateTime(timezone=True), nullable=True))
    for column in ("warnings", "overrides"):
        op.add_column("alias_moves", sa.Column(column, sa.JSON(none_as_null=True), nullable=True))
    op.add_column("models", sa.Column("deleted_at", sa.DateTime(timezone=True), nullable=True))
    withdrawn = sa.text("withdrawal_reason IS NOT NULL")
    op.create_index(
        "ix_versions_withdrawn",
        "versions",
        ["model_id"],
        sqlite_where=withdrawn,
        postgresql_where=withdrawn,
    )
