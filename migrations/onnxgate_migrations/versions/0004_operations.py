"""What workers and the collector tell each other."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "condemned_blobs",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("run", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_condemned_blobs")),
    )
    op.create_table(
        "excused_attempts",
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("count", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.key"], name=op.f("fk_excused_attempts_job_id")),
        sa.PrimaryKeyConstraint("job_id", name=op.f("pk_excused_attempts")),
    )
    op.create_table(
        "worker_sightings",
        sa.Column("worker", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("worker", name=op.f("pk_worker_sightings")),
    )
