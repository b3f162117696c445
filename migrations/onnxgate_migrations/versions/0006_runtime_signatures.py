"""Each version's signature as onnxruntime reports it."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("versions", sa.Column("runtime_signature", sa.JSON(none_as_null=True)))
