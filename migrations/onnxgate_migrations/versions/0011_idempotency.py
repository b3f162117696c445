"""Answers to requests that had an idempotency key, and when a request stopped awaiting approval."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "stored_answers",
        sa.Column("model_id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("idempotency_key", sa.Text(), nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id"], ["models.id"], name=op.f("fk_stored_answers_model_id")
        ),
        sa.PrimaryKeyConstraint(
            "model_id", "actor", "idempotency_key", name=op.f("pk_stored_answers")
        ),
    )
    op.add_column("jobs", sa.Column("publication_closed_at", sa.DateTime(timezone=True)))
