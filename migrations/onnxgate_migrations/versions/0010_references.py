"""The training framework's own outputs, kept with a version."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("versions", sa.Column("reference_files", sa.JSON(none_as_null=True)))
