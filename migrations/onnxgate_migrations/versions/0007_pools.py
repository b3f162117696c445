"""Pools of workers, and the order in which models take turns."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("pool", sa.Text(), server_default="default", nullable=False))
    op.add_column("jobs", sa.Column("provider", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("requested_pool", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("turn", sa.BigInteger(), server_default="0", nullable=False))
    op.create_index(op.f("ix_jobs_state_pool_turn_id"), "jobs", ["state", "pool", "turn", "id"])
    op.add_column("worker_sightings", sa.Column("runtime", sa.JSON(), nullable=True))
