"""Webhooks and check services."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "destinations",
        sa.Column("id", _ROW_ID, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=True),
        sa.Column("events", sa.JSON(), nullable=False),
        sa.Column("models", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_destinations")),
    )
    op.create_index(
        op.f("ix_destinations_kind_name"),
        "destinations",
        ["kind", "name"],
        unique=True,
        sqlite_where=sa.text("secret IS NOT NULL"),
        postgresql_where=sa.text("secret IS NOT NULL"),
    )
    op.create_table(
        "inquiries",
        sa.Column("id", _ROW_ID, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("report_id", _ROW_ID, nullable=False),
        sa.Column("destination_id", _ROW_ID, nullable=True),
        sa.Column("hook", sa.JSON(), nullable=False),
        sa.Column("token_digests", sa.JSON(), nullable=False),
        sa.Column("deadline", sa.DateTime(timezone=True), nullable=True),
        sa.Column("result", sa.JSON(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["destination_id"], ["destinations.id"], name=op.f("fk_inquiries_destination_id")
        ),
        sa.ForeignKeyConstraint(["report_id"], ["reports.id"], name=op.f("fk_inquiries_report_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_inquiries")),
        sa.UniqueConstraint("key", name=op.f("uq_inquiries_key")),
    )
    op.create_index(op.f("ix_inquiries_deadline"), "inquiries", ["deadline"], unique=False)
    op.create_index(op.f("ix_inquiries_report_id"), "inquiries", ["report_id"], unique=False)
    op.create_table(
        "deliveries",
        sa.Column("id", _ROW_ID, nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("destination_id", _ROW_ID, nullable=False),
        sa.Column("event_id", _ROW_ID, nullable=True),
        sa.Column("inquiry_id", _ROW_ID, nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("claims", sa.Integer(), nullable=False),
        sa.Column("tries", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.CheckConstraint(
            "(state = 'pending') = (due_at IS NOT NULL)",
            name=op.f("ck_deliveries_due_while_pending"),
        ),
        sa.CheckConstraint(
            "(event_id IS NULL) <> (inquiry_id IS NULL)", name=op.f("ck_deliveries_has_one_subject")
        ),
        sa.ForeignKeyConstraint(
            ["destination_id"], ["destinations.id"], name=op.f("fk_deliveries_destination_id")
        ),
        sa.ForeignKeyConstraint(["event_id"], ["events.id"], name=op.f("fk_deliveries_event_id")),
        sa.ForeignKeyConstraint(
            ["inquiry_id"], ["inquiries.id"], name=op.f("fk_deliveries_inquiry_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
    )
    op.create_index(
        op.f("ix_deliveries_destination_id_due_at"),
        "deliveries",
        ["destination_id", "due_at"],
        unique=False,
    )
    op.create_index(
        op.f("ix_deliveries_destination_id_id"),
        "deliveries",
        ["destination_id", "id"],
        unique=False,
    )
    op.create_index(op.f("ix_deliveries_inquiry_id"), "deliveries", ["inquiry_id"], unique=False)
